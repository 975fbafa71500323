"""One thin module per resource."""

from app.routes import (
    aliases,
    columns,
    evaluate,
    exchange,
    explain,
    models,
    operations,
    predict,
    tables,
    training,
    trees,
)

ROUTERS = [
    models.router,
    predict.router,
    training.router,
    explain.router,
    columns.router,
    trees.router,
    evaluate.router,
    tables.router,
    exchange.router,
    aliases.router,
    operations.router,
]
