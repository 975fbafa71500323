"""The routes, one module for each resource. They leave the work to `scoring`, `jobs`, `store`."""

from app.routes import (
    aliases,
    exchange,
    explain,
    forecast,
    inference,
    models,
    monitoring,
    operations,
    predict,
    report,
    tables,
    training,
    trees,
)

# In the order in which the reference lists them.
_MODULES = (
    models,
    predict,
    forecast,
    training,
    explain,
    trees,
    monitoring,
    report,
    tables,
    exchange,
    aliases,
    inference,
    operations,
)
ROUTERS = [module.router for module in _MODULES]
