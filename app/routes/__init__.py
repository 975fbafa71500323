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

# In the order in which the reference lists them.
_MODULES = models, predict, training, explain, trees, tables, exchange, aliases, operations
ROUTERS = [module.router for module in _MODULES]
