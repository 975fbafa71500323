"""The routes, one module for each resource. They leave the work to `scoring`, `jobs`, `store`."""

from app.routes import (
    aliases,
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
    trees.router,
    tables.router,
    exchange.router,
    aliases.router,
    operations.router,
]
