"""Runs the migrations inside the transaction that `paperdesk.store.migrating` opened."""

from alembic import context

from paperdesk.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    transactional_ddl=True,
    render_item=lambda kind, item, _: "sa.String()" if type(item).__name__ == "AutoString" else False,
)
context.run_migrations()
