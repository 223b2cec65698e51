"""Runs the migrations inside the transaction that `paperdesk.store.migrating` opened."""

from alembic import context
from sqlalchemy import TypeDecorator

from paperdesk.store.ledger import Ledger
from paperdesk.store.migrating import current_revision
from paperdesk.store.tables import metadata
from paperdesk.store.totals import update_all_totals

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    transactional_ddl=True,
    # Our column types and SQLModel's are all stored as text, and a migration must not depend on them.
    render_item=lambda kind, item, _: "sa.String()" if isinstance(item, TypeDecorator) else False,
)
context.run_migrations()
# Today's code works out the totals, so it needs today's schema.
if context.get_context().get_current_revision() == current_revision():
    update_all_totals(Ledger(context.config.attributes["sqlite"]))
