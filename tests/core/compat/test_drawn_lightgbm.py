"""Drawn scripts give the same answers with LightGBM and with its stand-in."""

import lightgbm
import numpy as np
import pytest

import gbdt_core.compat.lightgbm as ours
from tests.core.compat.draws import Draw, assert_same, draw_sets, squared_error

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = ["l1", "mse", "rmse", "mean_absolute_percentage_error", "quantile", "huber", "fair"]
POSITIVE = [*NUMBERS, "poisson", "gamma", "gamma_deviance", "tweedie"]
# The kind of labels that each objective takes, and the metrics that go with them.
OBJECTIVES = [
    *((name, "number", NUMBERS) for name in ("regression", "rmse", "huber", "fair", "function")),
    *((name, "number", NUMBERS) for name in ("mae", "quantile")),
    *((name, "positive", POSITIVE) for name in ("poisson", "gamma", "tweedie")),
    ("xentropy", "share", ["cross_entropy", "l2"]),
    *[("binary", "binary", ["auc", "average_precision", "binary_error", "binary", "l2"])] * 3,
    *[("multiclass", "classes", ["multi_logloss", "multi_error"])] * 2,
    *[("lambdarank", "ranking", ["ndcg", "map", "auc"])] * 2,
]
KEYWORDS = {
    "learning_rate": (0.05, 0.3, "0.2"),
    "max_depth": (2, 3, -1),
    "min_child_samples": (0, 10, 45),
    "min_child_weight": (0.0, 2.1),
    "min_split_gain": (0.1, 2.0),
    "reg_alpha": (0.3, 2.0),
    "reg_lambda": (1.0, 25.0),
    "max_delta_step": (0.45,),
    "path_smooth": (1.0, 20.0),
    "cat_smooth": (0.5, 30.0),
    "cat_l2": (0.0, 40.0),
    "min_data_per_group": (5, 30),
    "max_cat_to_onehot": (2, 8),
    "max_cat_threshold": (2,),
    "monotone_constraints": ([1, -1, 0, 0, 0, 0], "0,0,1,-1,0,0"),
    "interaction_constraints": ([[1, 2]], [[0, 1, 2], [2, 3], [4]]),
    "boost_from_average": (False,),
    "alpha": (0.3, 0.75),
    "fair_c": (2.5,),
    "poisson_max_delta_step": (0.2,),
    "tweedie_variance_power": (1.2,),
    "scale_pos_weight": (2.7,),
    "is_unbalance": ("false", True),
    "label_gain": ([0, 1, 2.5, 4],),
    "lambdarank_truncation_level": (4, 40),
    "eval_at": ([3], [7, 2]),
    "first_metric_only": (True,),
    "subsample": (0.5,),  # which does nothing without subsample_freq
}


def two_figures(labels, predicted):
    return [("spread", float(np.std(predicted)), True), ("size", np.abs(predicted).mean(), False)]


def draw_script(seed):
    """Return a function of a library that gives its answers, and a description of it."""
    draw = Draw(seed)
    objective, kind, metrics = draw.one_of(*OBJECTIVES)
    train, valid = draw_sets(draw, kind)
    params = {"objective": objective, "num_leaves": draw.one_of(4, 7, 12), "verbose": -1}
    params |= draw.keywords(KEYWORDS)
    if params.get("is_unbalance") is True:
        params.pop("scale_pos_weight", None)
    if objective in ("mae", "quantile"):
        params.pop("monotone_constraints", None)  # LightGBM refuses those
    if "max_delta_step" in params:  # from zero, all steps would be capped, and no split gain
        params.pop("boost_from_average", None)
    if kind == "classes":
        params["num_class"] = 3
    if chosen := draw.some_of(metrics, 3):
        params["metric"] = chosen
    n_rounds = draw.one_of(4, 12)
    patience = draw.one_of(None, 0, 1, 3)
    min_delta = draw.one_of(0.0, 0.01)
    schedule = draw.one_of(None, None, "learning_rate", "lambda_l2")
    has_function = draw.happens(0.25) or objective == "function"
    goes_on = draw.happens(0.2)
    categories = [4, 5] if isinstance(train.X, np.ndarray) and draw.happens(0.3) else "auto"
    interface = draw.one_of("train", "estimator", "estimator", "cv")
    maker = draw.one_of(None, lightgbm)  # of the callbacks

    def callbacks(library):
        library = maker or library
        made = (
            [] if patience is None else [library.early_stopping(patience, False, False, min_delta)]
        )
        if schedule:
            made.append(library.reset_parameter(**{schedule: lambda i: 0.4 / (1 + i)}))
        return made

    def dataset(library, rows):
        arrays = {"weight": rows.weight, "group": rows.group, "init_score": rows.margin}
        return library.Dataset(
            rows.X, rows.y, categorical_feature=categories, free_raw_data=False, **arrays
        )

    native = dict(params)
    if objective == "function":
        native["objective"] = lambda raw, rows: squared_error(
            rows.get_label(), raw, rows.get_weight()
        )
    feval = (lambda p, rows: two_figures(rows.get_label(), p)) if has_function else None

    def answers_of(booster):
        return {
            "importances": booster.feature_importance("gain"),
            "predictions": booster.predict(train.X),
            "later rounds": booster.predict(valid.X, start_iteration=1, raw_score=True),
            "best round": booster.best_iteration,
            "best score": booster.best_score,
        }

    def by_train(library):
        rows, history = dataset(library, train), {}
        earlier = library.train(native, dataset(library, train), 3) if goes_on else None
        booster = library.train(
            native,
            rows,
            n_rounds,
            [dataset(library, valid), rows],
            feval=feval,
            init_model=earlier,
            callbacks=[*callbacks(library), library.record_evaluation(history)],
        )
        return {"history": history} | answers_of(booster)

    def by_cv(library):
        rows = dataset(library, train)
        # LightGBM bins all rows at once, so the held-out rows of a fold must be among its own.
        every = np.arange(len(train.y))
        folds = [(every, every[:240]), (every, every[240:])]
        arguments = {"feval": feval, "callbacks": callbacks(library), "eval_train_metric": True}
        return library.cv(native, rows, n_rounds, folds, **arguments)

    def by_estimator(library):
        name = {"binary": "Classifier", "classes": "Classifier", "ranking": "Ranker"}.get(kind)
        keywords = params | {"n_estimators": n_rounds, "n_jobs": 1}
        if objective == "function":
            keywords["objective"] = squared_error
        make = getattr(library, f"LGBM{name or 'Regressor'}")
        arrays = {"sample_weight": train.weight, "init_score": train.margin}
        arrays["categorical_feature"] = categories
        more = {"eval_sample_weight": [None, valid.weight], "eval_init_score": [None, valid.margin]}
        if name == "Ranker":
            arrays["group"] = train.group
            more["eval_group"] = [train.group, valid.group]
        if name == "Classifier" and seed % 2:
            keywords["class_weight"] = "balanced"
            more["eval_class_weight"] = [
                None,
                {0: 1, 1: 2.5, 2: 1} if kind == "classes" else "balanced",
            ]
        model = make(**keywords).fit(
            train.X,
            train.y,
            eval_set=[(train.X, train.y), (valid.X, valid.y)],
            eval_names=["train", "valid"],
            eval_metric=[metrics[0], two_figures] if has_function else None,
            callbacks=callbacks(library),
            init_model=make(**keywords).fit(train.X, train.y, **arrays) if goes_on else None,
            **arrays,
            **more,
        )
        return {"history": model.evals_result_} | answers_of(model.booster_)

    script = {"train": by_train, "cv": by_cv, "estimator": by_estimator}[interface]
    arrays = [name for name, array in vars(train).items() if array is not None]
    choices = interface, type(train.X).__name__, arrays[2:], categories, patience, schedule, goes_on
    return script, f"{choices} {params}"


@pytest.mark.parametrize("seed", range(60))
def test_a_drawn_script_gives_lightgbms_answers(seed):
    script, description = draw_script(seed)
    assert_same(script(ours), script(lightgbm), 2e-4, description)
