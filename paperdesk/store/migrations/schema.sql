-- Written by `python -m paperdesk.store.migrating`.
CREATE TABLE "fills" (
	account_id INTEGER NOT NULL, 
	order_id INTEGER NOT NULL, 
	id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	price FLOAT NOT NULL, 
	fee FLOAT NOT NULL, 
	slippage FLOAT NOT NULL, 
	position FLOAT NOT NULL, 
	ordered_on DATE, 
	CONSTRAINT fk_fills_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_fills PRIMARY KEY (account_id, order_id, id)
)
 WITHOUT ROWID

;
CREATE TABLE "stored_orders" (
	account_id INTEGER NOT NULL, 
	id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	unfilled FLOAT NOT NULL, 
	kind VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	reason VARCHAR, 
	closed_on DATE, level FLOAT, 
	CONSTRAINT fk_orders_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_orders PRIMARY KEY (account_id, id)
)
 WITHOUT ROWID

;
CREATE TABLE "tickets" (
	account_id INTEGER NOT NULL, 
	order_id INTEGER NOT NULL, 
	leg VARCHAR NOT NULL, 
	client_id VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	status VARCHAR NOT NULL, 
	broker_id VARCHAR, 
	filled FLOAT NOT NULL, 
	price FLOAT, 
	reason VARCHAR, 
	limit_price FLOAT, 
	CONSTRAINT fk_tickets_account_id_order_id FOREIGN KEY(account_id, order_id) REFERENCES stored_orders (account_id, id) ON DELETE CASCADE, 
	CONSTRAINT pk_tickets PRIMARY KEY (account_id, order_id, leg)
)
 WITHOUT ROWID

;
CREATE TABLE accounts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	reason VARCHAR, 
	strategy VARCHAR NOT NULL, 
	data VARCHAR NOT NULL, 
	broker VARCHAR NOT NULL, 
	fill VARCHAR NOT NULL, 
	frequency VARCHAR NOT NULL, 
	start DATE NOT NULL, 
	last_day DATE, 
	cash FLOAT NOT NULL, 
	settings VARCHAR NOT NULL, 
	created_at VARCHAR NOT NULL, 
	standing VARCHAR, 
	CONSTRAINT ck_accounts_kind CHECK (kind IN ('backtest', 'live')), 
	CONSTRAINT uq_accounts_name UNIQUE (name)
);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE alerts (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	kind VARCHAR NOT NULL, 
	message VARCHAR NOT NULL, 
	sent BOOLEAN NOT NULL, 
	CONSTRAINT fk_alerts_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_alerts PRIMARY KEY (account_id, date, kind)
)
 WITHOUT ROWID

;
CREATE TABLE changes (
	account_id INTEGER NOT NULL, 
	id INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	details VARCHAR NOT NULL, 
	date DATE, 
	applied_on DATE, 
	created_at VARCHAR NOT NULL, 
	CONSTRAINT fk_changes_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_changes PRIMARY KEY (account_id, id)
)
 WITHOUT ROWID

;
CREATE TABLE days (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	equity FLOAT NOT NULL, 
	cash FLOAT NOT NULL, 
	long_value FLOAT NOT NULL, 
	short_value FLOAT NOT NULL, 
	pnl FLOAT NOT NULL, 
	price_pnl FLOAT NOT NULL, 
	dividends FLOAT NOT NULL, 
	interest FLOAT NOT NULL, 
	fees FLOAT NOT NULL, 
	slippage FLOAT NOT NULL, 
	borrow FLOAT NOT NULL, 
	traded FLOAT NOT NULL, 
	fills INTEGER NOT NULL, 
	bill_rate FLOAT NOT NULL, 
	data_version INTEGER NOT NULL, cash_flow FLOAT DEFAULT '0' NOT NULL, units FLOAT DEFAULT '1' NOT NULL, 
	CONSTRAINT fk_days_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_days PRIMARY KEY (account_id, date)
)
 WITHOUT ROWID

;
CREATE TABLE decisions (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	model_hash VARCHAR, 
	model_checksum VARCHAR, 
	data_version INTEGER NOT NULL, 
	code_version VARCHAR NOT NULL, 
	equity FLOAT NOT NULL, 
	on_margin BOOLEAN NOT NULL, construction VARCHAR, gross_weight FLOAT, net_weight FLOAT, rounded_to_zero INTEGER, without_price INTEGER, 
	CONSTRAINT fk_decisions_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT fk_decisions_model_hash FOREIGN KEY(model_hash) REFERENCES models (hash), 
	CONSTRAINT pk_decisions PRIMARY KEY (account_id, date)
)
 WITHOUT ROWID

;
CREATE TABLE earlier_rules (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	standing VARCHAR, 
	CONSTRAINT fk_earlier_rules_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_earlier_rules PRIMARY KEY (account_id, date)
)
 WITHOUT ROWID

;
CREATE TABLE events (
	account_id INTEGER NOT NULL, 
	id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	cash FLOAT NOT NULL, 
	position FLOAT NOT NULL, 
	note VARCHAR NOT NULL, 
	CONSTRAINT fk_events_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_events PRIMARY KEY (account_id, id)
)
 WITHOUT ROWID

;
CREATE TABLE health (
	account_id INTEGER NOT NULL, 
	checked_at VARCHAR NOT NULL, 
	as_of DATE, 
	data_version INTEGER NOT NULL, 
	last_change INTEGER NOT NULL, 
	next_run VARCHAR, 
	trouble VARCHAR, 
	urgent_at VARCHAR, 
	CONSTRAINT fk_health_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_health PRIMARY KEY (account_id)
);
CREATE TABLE holdings (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	security VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	average_cost FLOAT NOT NULL, 
	entry_date DATE NOT NULL, 
	paid_out FLOAT NOT NULL, 
	best_close FLOAT, 
	stop_loss FLOAT, 
	take_profit FLOAT, 
	trailing_stop FLOAT, 
	CONSTRAINT fk_holdings_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_holdings PRIMARY KEY (account_id, sleeve, security)
)
 WITHOUT ROWID

;
CREATE TABLE incidents (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	kind VARCHAR NOT NULL, 
	message VARCHAR NOT NULL, 
	stopped BOOLEAN NOT NULL, symbols VARCHAR, amount FLOAT, 
	CONSTRAINT fk_incidents_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_incidents PRIMARY KEY (account_id, date, kind)
)
 WITHOUT ROWID

;
CREATE TABLE links (
	account_id INTEGER NOT NULL, 
	login VARCHAR NOT NULL, 
	cash FLOAT NOT NULL, 
	agreed_at VARCHAR NOT NULL, 
	activities VARCHAR NOT NULL, 
	ignored VARCHAR NOT NULL, 
	CONSTRAINT fk_links_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_links PRIMARY KEY (account_id), 
	CONSTRAINT uq_links_login UNIQUE (login)
);
CREATE TABLE live_days (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	caught_up BOOLEAN NOT NULL, 
	prices INTEGER NOT NULL, 
	CONSTRAINT fk_live_days_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_live_days PRIMARY KEY (account_id, date)
)
 WITHOUT ROWID

;
CREATE TABLE live_forecasts (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	model_hash VARCHAR NOT NULL, 
	counted_from DATE NOT NULL, 
	validation FLOAT, 
	validation_error FLOAT, 
	scores VARCHAR, 
	rank_correlation FLOAT, 
	CONSTRAINT fk_live_forecasts_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_live_forecasts PRIMARY KEY (account_id, sleeve, date)
)
 WITHOUT ROWID

;
CREATE TABLE model_skill (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	forecasts INTEGER NOT NULL, 
	rank_ic FLOAT, 
	rank_ic_error FLOAT, 
	validation_ic FLOAT, 
	validation_ic_error FLOAT, 
	fallen BOOLEAN NOT NULL, 
	CONSTRAINT fk_model_skill_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_model_skill PRIMARY KEY (account_id, sleeve, date)
)
 WITHOUT ROWID

;
CREATE TABLE models (
	hash VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	cutoff DATE NOT NULL, 
	train_start DATE NOT NULL, 
	train_end DATE NOT NULL, 
	seed INTEGER NOT NULL, 
	settings VARCHAR NOT NULL, 
	details VARCHAR NOT NULL, 
	checksum VARCHAR NOT NULL, 
	trained_at VARCHAR NOT NULL, 
	seconds FLOAT NOT NULL, 
	device VARCHAR NOT NULL, 
	CONSTRAINT pk_models PRIMARY KEY (hash)
);
CREATE TABLE positions (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	price FLOAT NOT NULL, borrow_rate FLOAT, 
	CONSTRAINT fk_positions_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_positions PRIMARY KEY (account_id, date, security)
)
 WITHOUT ROWID

;
CREATE TABLE securities (
	account_id INTEGER NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	sector VARCHAR, 
	CONSTRAINT fk_securities_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_securities PRIMARY KEY (account_id, security)
)
 WITHOUT ROWID

;
CREATE TABLE sleeve_days (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	pnl FLOAT NOT NULL, 
	price_pnl FLOAT NOT NULL, 
	dividends FLOAT NOT NULL, 
	fees FLOAT NOT NULL, 
	slippage FLOAT NOT NULL, 
	borrow FLOAT NOT NULL, 
	traded FLOAT NOT NULL, 
	day_return FLOAT, 
	scale FLOAT NOT NULL, 
	exposure FLOAT, 
	volatility FLOAT, 
	owed_since INTEGER, 
	held VARCHAR, 
	presumed VARCHAR, 
	CONSTRAINT fk_sleeve_days_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_sleeve_days PRIMARY KEY (account_id, sleeve, date)
)
 WITHOUT ROWID

;
CREATE TABLE sleeve_decisions (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	model_hash VARCHAR, 
	model_checksum VARCHAR, 
	data_version INTEGER NOT NULL, 
	code_version VARCHAR NOT NULL, 
	equity FLOAT NOT NULL, 
	on_margin BOOLEAN NOT NULL, 
	construction VARCHAR, 
	CONSTRAINT fk_sleeve_decisions_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT fk_sleeve_decisions_model_hash FOREIGN KEY(model_hash) REFERENCES models (hash), 
	CONSTRAINT pk_sleeve_decisions PRIMARY KEY (account_id, sleeve, date)
)
 WITHOUT ROWID

;
CREATE TABLE sleeve_positions (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	symbol VARCHAR NOT NULL, 
	quantity FLOAT NOT NULL, 
	price FLOAT NOT NULL, 
	pending FLOAT NOT NULL, 
	CONSTRAINT fk_sleeve_positions_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_sleeve_positions PRIMARY KEY (account_id, sleeve, date, security)
)
 WITHOUT ROWID

;
CREATE TABLE sleeve_targets (
	account_id INTEGER NOT NULL, 
	sleeve VARCHAR NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	weight FLOAT, 
	shares FLOAT, 
	score FLOAT, 
	expected_return FLOAT, 
	held_weight FLOAT, 
	leg_weight FLOAT, 
	neutral_weight FLOAT, 
	scaled_weight FLOAT, 
	rule VARCHAR, 
	CONSTRAINT fk_sleeve_targets_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_sleeve_targets PRIMARY KEY (account_id, sleeve, date, security)
)
 WITHOUT ROWID

;
CREATE TABLE sweeps (
	id INTEGER NOT NULL, 
	identity VARCHAR NOT NULL, 
	strategy VARCHAR NOT NULL, 
	data VARCHAR NOT NULL, 
	ran_at VARCHAR NOT NULL, 
	varied VARCHAR NOT NULL, 
	verdict VARCHAR NOT NULL, 
	notes VARCHAR NOT NULL, 
	trials VARCHAR NOT NULL, 
	CONSTRAINT pk_sweeps PRIMARY KEY (id), 
	CONSTRAINT uq_sweeps_identity UNIQUE (identity)
);
CREATE TABLE targets (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	security VARCHAR NOT NULL, 
	weight FLOAT, 
	shares FLOAT, score FLOAT, expected_return FLOAT, held_weight FLOAT, leg_weight FLOAT, neutral_weight FLOAT, scaled_weight FLOAT, rule VARCHAR, limit_price FLOAT, at_close BOOLEAN, stop_loss FLOAT, take_profit FLOAT, trailing_stop FLOAT, 
	CONSTRAINT fk_targets_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_targets PRIMARY KEY (account_id, date, security)
)
 WITHOUT ROWID

;
CREATE TABLE totals (
	account_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	holdings BLOB NOT NULL, 
	pieces BLOB NOT NULL, 
	CONSTRAINT fk_totals_account_id FOREIGN KEY(account_id) REFERENCES accounts (id) ON DELETE CASCADE, 
	CONSTRAINT pk_totals PRIMARY KEY (account_id, date)
);
CREATE TABLE trial_days (
	trial_id INTEGER NOT NULL, 
	date DATE NOT NULL, 
	equity FLOAT NOT NULL, 
	CONSTRAINT fk_trial_days_trial_id FOREIGN KEY(trial_id) REFERENCES trials (id), 
	CONSTRAINT pk_trial_days PRIMARY KEY (trial_id, date)
)
 WITHOUT ROWID

;
CREATE TABLE trials (
	id INTEGER NOT NULL, 
	strategy VARCHAR NOT NULL, 
	data VARCHAR NOT NULL, 
	settings VARCHAR NOT NULL, 
	identity VARCHAR, 
	data_version INTEGER, 
	error VARCHAR, 
	created_at VARCHAR NOT NULL, warning VARCHAR, 
	CONSTRAINT pk_trials PRIMARY KEY (id), 
	CONSTRAINT uq_trials_identity UNIQUE (identity)
);
CREATE INDEX ix_orders_open ON "stored_orders" (account_id) WHERE closed_on IS NULL;
CREATE INDEX ix_orders_special ON stored_orders (account_id) WHERE kind != 'trade';
CREATE VIEW account_totals AS 
        SELECT name AS account, fill != 'same-close' AS tradable, kind, status, strategy, data, start, last_day, accounts.cash AS starting_equity,
               accounts.cash + total(pnl) + total(cash_flow) AS final_equity, total(pnl) AS pnl,
               iif(total(abs(cash_flow)), coalesce((SELECT other.equity / other.units FROM days other
                         WHERE other.account_id = id AND other.date NOT NULL
                         ORDER BY other.date DESC LIMIT 1), accounts.cash) / accounts.cash - 1,
                   total(pnl) / accounts.cash) AS total_return,
               total(fees) AS fees, total(slippage) AS slippage, total(borrow) AS borrow,
               coalesce(sum(fills), 0) AS fills, total(cash_flow) AS cash_flow
        FROM accounts LEFT JOIN days ON account_id = id GROUP BY name;
CREATE VIEW blotter AS 
        SELECT name AS account, fill != 'same-close' AS tradable, fills.date, fills.symbol, fills.quantity, fills.price, fee, slippage,
               fills.quantity * fills.price AS value, position, order_id,
               coalesce(ordered_on, stored.date) AS ordered_on, coalesce(stored.kind, 'trade') AS kind,
               stored.reason, fills.security
        FROM accounts JOIN fills ON fills.account_id = accounts.id
        LEFT JOIN stored_orders stored ON stored.account_id = accounts.id AND stored.id = order_id;
CREATE VIEW daily_pnl AS 
        SELECT name AS account, fill != 'same-close' AS tradable, date, equity, days.cash, pnl,
               iif(cash_flow, equity / units / coalesce((SELECT other.equity / other.units FROM days other
                         WHERE other.account_id = id AND other.date < days.date
                         ORDER BY other.date DESC LIMIT 1), accounts.cash) - 1, pnl / (equity - pnl)) AS return,
               price_pnl, dividends, interest, fees, slippage, borrow, long_value, short_value, traded, fills,
               cash_flow
        FROM accounts JOIN days ON account_id = id;
CREATE VIEW latest_positions AS 
        SELECT name AS account, fill != 'same-close' AS tradable, last_day AS date, positions.symbol, sector, quantity, price,
               quantity * price AS value, quantity * price / equity AS weight, positions.security
        FROM accounts JOIN days ON days.account_id = id AND days.date = last_day
        JOIN positions ON positions.account_id = id AND positions.date = last_day
        LEFT JOIN securities ON securities.account_id = id AND securities.security = positions.security;
CREATE VIEW monthly_pnl AS 
        SELECT name AS account, fill != 'same-close' AS tradable, substr(date, 1, 7) AS month, min(date) AS first_day, total(pnl) AS pnl,
               iif(total(abs(cash_flow)), coalesce((SELECT other.equity / other.units FROM days other
                         WHERE other.account_id = id AND other.date <= substr(days.date, 1, 8) || '31'
                         ORDER BY other.date DESC LIMIT 1), accounts.cash) / coalesce((SELECT other.equity / other.units FROM days other
                         WHERE other.account_id = id AND other.date < substr(days.date, 1, 8) || '01'
                         ORDER BY other.date DESC LIMIT 1), accounts.cash) - 1,
                   total(pnl) / (equity - pnl)) AS return,
               total(price_pnl) AS price_pnl, total(dividends) AS dividends, total(interest) AS interest,
               total(fees) AS fees, total(slippage) AS slippage, total(borrow) AS borrow,
               total(traded) AS traded, sum(fills) AS fills, total(cash_flow) AS cash_flow
        FROM accounts JOIN days ON account_id = id GROUP BY name, month;
CREATE VIEW open_orders AS 
        SELECT name AS account, fill != 'same-close' AS tradable, date, symbol, quantity, unfilled, stored.status, stored.id, security
        FROM accounts JOIN stored_orders stored ON account_id = accounts.id WHERE closed_on IS NULL;
CREATE VIEW orders AS 
        SELECT account_id, id, date, security, symbol, quantity, unfilled, kind, status, reason, closed_on,
               level
        FROM stored_orders
        UNION ALL
        SELECT account_id, order_id, ordered_on, security, symbol, quantity, CAST(0 AS REAL),
               CAST('trade' AS TEXT), CAST('filled' AS TEXT), CAST(NULL AS TEXT), date, CAST(NULL AS REAL)
        FROM fills WHERE ordered_on NOT NULL;
INSERT INTO alembic_version VALUES ('0015');
