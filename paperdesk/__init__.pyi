from .api.trading import backtest as backtest
from .api.trading import create_account as create_account
from .api.trading import run as run
from .api.trading import run_once as run_once
from .errors import InputError as InputError
from .errors import PaperdeskError as PaperdeskError
from .market.checks import check_data as check_data
from .market.exporting import export_data as export_data
from .market.exporting import list_data as list_data
from .market.importing import import_data as import_data
from .market.pulling import accept_data as accept_data
from .market.pulling import diff_data as diff_data
from .market.pulling import pull_data as pull_data
from .market.view import MarketView as MarketView
from .reports.account import Account as Account
from .reports.studies.framework import study as study
from .strategies.base import KEEP as KEEP
from .strategies.base import Context as Context
from .strategies.base import Strategy as Strategy
from .strategies.base import Targets as Targets
from .strategies.ranking import ModelRanking as ModelRanking
from .strategies.ranking import Ranking as Ranking

__version__: str
