"""One thin module per resource."""

from app.routes import aliases, evaluate, models, operations, predict, tables, training

ROUTERS = [
    models.router,
    predict.router,
    training.router,
    evaluate.router,
    tables.router,
    aliases.router,
    operations.router,
]
