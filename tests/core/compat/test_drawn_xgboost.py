"""Drawn scripts give the same answers with XGBoost and with its stand-in."""

import numpy as np
import pytest
import xgboost

import gbdt_core.compat.xgboost as ours
from tests.core.compat.draws import QUERY_ROWS, Draw, assert_same, draw_sets, squared_error

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(not xgboost.__version__.startswith("3.2."), reason="we follow XGBoost 3.2"),
]

NUMBERS = ["rmse", "mae", "mape", "mphe"]
POSITIVE = [*NUMBERS, "rmsle", "poisson-nloglik", "gamma-nloglik", "gamma-deviance"]
POSITIVE.append("tweedie-nloglik@1.3")
# The kind of labels that each objective takes, and the metrics that go with them.
OBJECTIVES = [
    *((name, "number", NUMBERS) for name in ("reg:squarederror", "reg:absoluteerror", "function")),
    ("reg:pseudohubererror", "share", NUMBERS),
    ("reg:squaredlogerror", "positive", NUMBERS),
    ("reg:quantileerror", "number", ["quantile"]),
    *((name, "positive", POSITIVE) for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
    ("reg:logistic", "share", ["logloss", "rmse"]),
    *[("binary:logistic", "binary", ["auc", "aucpr", "error", "error@0.6", "logloss"])] * 3,
    ("multi:softprob", "classes", ["mlogloss", "merror", "auc", "aucpr"]),
    ("multi:softmax", "classes", ["mlogloss", "merror"]),
    *[("rank:ndcg", "ranking", ["ndcg", "ndcg@3", "ndcg@3-", "ndcg-"])] * 2,
]
KEYWORDS = {
    "learning_rate": (0.1, 0.5),
    "max_leaves": (3, 6),
    "grow_policy": ("lossguide",),
    "min_child_weight": (0.1, 4.2),
    "gamma": (0.1, 1.5),
    "reg_alpha": (0.3, 1.7),
    "reg_lambda": (0.1, 25.0),
    "max_delta_step": (0.45,),
    "max_cat_to_onehot": (2, 8),
    "max_cat_threshold": (3,),
    "monotone_constraints": ((1, -1, 0, 0, 0, 0), "(0,0,1,-1)"),
    "interaction_constraints": ("[[1, 2]]", "[[0, 1, 2], [2, 3], [4]]"),
    "base_score": (0.3,),
    "huber_slope": (2.5,),
    "tweedie_variance_power": (1.2,),
    "scale_pos_weight": (2.7,),
    "lambdarank_num_pair_per_sample": (4,),
    "ndcg_exp_gain": (False,),
}


def auc_like(labels, predicted, sample_weight=None):
    """XGBoost maximises a function whose name starts so."""
    return float(np.std(predicted))


def draw_script(seed):
    """Return a function of a library that gives its answers, and a description of it."""
    draw = Draw(seed)
    objective, kind, metrics = draw.one_of(*OBJECTIVES)
    train, valid = draw_sets(draw, kind)
    params = {"max_depth": draw.one_of(2, 3), "verbosity": 0} | draw.keywords(KEYWORDS)
    if objective != "function":
        params["objective"] = objective
    if objective in ("reg:absoluteerror", "reg:quantileerror"):
        params.pop("monotone_constraints", None)  # XGBoost's leaves then break those
    if objective == "reg:quantileerror":
        params["quantile_alpha"] = draw.one_of(0.3, [0.9, 0.1])
        if params["quantile_alpha"] != 0.3:
            train.margin = valid.margin = None
    if kind == "classes":
        params["num_class"] = 3
    if kind == "ranking" and train.weight is not None:
        train.weight, valid.weight = train.weight[::QUERY_ROWS], valid.weight[::QUERY_ROWS]
    if chosen := draw.some_of(metrics, 3):
        params["eval_metric"] = chosen
    n_rounds = draw.one_of(4, 12)
    patience = draw.one_of(None, 1, 3)
    stopping = draw.keywords({"min_delta": (0.01,), "save_best": (True,), "maximize": (True,)}, 0.2)
    has_schedule, has_function, goes_on = draw.happens(0.2), draw.happens(0.25), draw.happens(0.2)
    interface = draw.one_of("train", "estimator", "estimator", "cv")
    maker = draw.one_of(None, xgboost)  # of the callbacks
    if interface == "cv":
        stopping.pop("save_best", None)

    def callbacks(library):
        module = (maker or library).callback
        made = [module.LearningRateScheduler(lambda i: 0.4 / (1 + i))] if has_schedule else []
        if patience and stopping:
            made.append(module.EarlyStopping(rounds=patience, **stopping))
        return made

    def matrix(library, rows):
        arrays = {"weight": rows.weight, "group": rows.group, "base_margin": rows.margin}
        return library.DMatrix(rows.X, rows.y, enable_categorical=True, **arrays)

    def by_function(raw, rows):
        return squared_error(
            rows.get_label(), raw, rows.get_weight() if train.weight is not None else None
        )

    native = {"obj": by_function if objective == "function" else None}
    rest = {"early_stopping_rounds": None if stopping else patience}
    measure = (lambda p, rows: ("auc_like", auc_like(None, p))) if has_function else None

    def answers_of(library, booster):
        rows, plain = matrix(library, train), library.DMatrix(train.X, enable_categorical=True)
        n_rounds = booster.num_boosted_rounds()
        return {
            "predictions": booster.predict(rows),
            "without margins": booster.predict(plain, output_margin=True),
            "last round": booster.predict(plain, iteration_range=(n_rounds - 1, n_rounds)),
            "contributions": booster.predict(rows, pred_contribs=True),
            "gains": sum(booster.get_score(importance_type="total_gain").values()),
            "best": [getattr(booster, name, -1) for name in ("best_iteration", "best_score")],
        }

    def by_train(library):
        rows, history = matrix(library, train), {}
        booster = library.train(
            params,
            rows,
            n_rounds,
            evals=[(rows, "train"), (matrix(library, valid), "valid")],
            evals_result=history,
            verbose_eval=False,
            xgb_model=library.train(params, rows, 3, **native) if goes_on else None,
            callbacks=callbacks(library),
            custom_metric=measure,
            **native,
            **rest,
        )
        return {"history": history} | answers_of(library, booster)

    def by_cv(library):
        rows = matrix(library, train)
        if kind == "ranking":  # XGBoost cannot divide the weights of queries
            rows = library.DMatrix(train.X, train.y, group=train.group, enable_categorical=True)
        arguments = {"stratified": kind == "classes", "seed": seed, "custom_metric": measure}
        arguments |= {"callbacks": callbacks(library), "as_pandas": False}
        table = library.cv(params, rows, n_rounds, nfold=2, **arguments, **native, **rest)
        return dict(sorted(table.items()))

    def by_estimator(library):
        name = {"binary": "Classifier", "classes": "Classifier", "ranking": "Ranker"}.get(kind)
        keywords = params | {"n_estimators": n_rounds, "n_jobs": 1, "enable_categorical": True}
        if objective == "function":
            keywords["objective"] = squared_error
        make = getattr(library, f"XGB{name or 'Regressor'}")
        arrays = {"sample_weight": train.weight, "base_margin": train.margin}
        more = {"sample_weight_eval_set": [valid.weight], "base_margin_eval_set": [valid.margin]}
        if name == "Ranker":
            arrays["group"] = train.group
            more["eval_group"] = [valid.group]
        earlier = make(**keywords).fit(train.X, train.y, **arrays) if goes_on else None
        if has_function:
            keywords["eval_metric"] = [*chosen, auc_like] if chosen else auc_like
        model = make(callbacks=callbacks(library), **keywords, **rest)
        sets = [(valid.X, valid.y)]
        model.fit(
            train.X, train.y, eval_set=sets, xgb_model=earlier, verbose=False, **arrays, **more
        )
        predict = getattr(model, "predict_proba", model.predict)
        answers = {"history": model.evals_result_, "estimator": predict(valid.X)}
        return answers | answers_of(library, model.get_booster())

    script = {"train": by_train, "cv": by_cv, "estimator": by_estimator}[interface]
    arrays = [name for name, array in vars(train).items() if array is not None]
    choices = (
        interface,
        type(train.X).__name__,
        arrays[2:],
        patience,
        stopping,
        has_schedule,
        goes_on,
    )
    return script, f"{choices} {params}"


@pytest.mark.parametrize("seed", range(60))
def test_a_drawn_script_gives_xgboosts_answers(seed):
    script, description = draw_script(seed)
    assert_same(script(ours), script(xgboost), 2e-4, description)
