from kedro.pipeline import Node, Pipeline

from .nodes import evaluate, split, train


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(split, ["table", "holidays", "params:split"], ["train", "test"], name="split"),
            Node(train, ["train", "params:training"], "classifier", name="train"),
            Node(evaluate, ["classifier", "test"], "metrics", name="evaluate"),
        ],
        namespace="modelling",
        inputs={"table": "model_input@pandas", "holidays": "holidays"},
        outputs="metrics",
        parameters={"split", "training"},
    )
