"""Runs the migrations inside the transaction that `paperdesk.store.migrating` opened."""

from alembic import context
from sqlalchemy import TypeDecorator

from paperdesk.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    transactional_ddl=True,
    # Our column types and SQLModel's are all stored as text, and a migration must not depend on them.
    render_item=lambda kind, item, _: "sa.String()" if isinstance(item, TypeDecorator) else False,
)
context.run_migrations()
