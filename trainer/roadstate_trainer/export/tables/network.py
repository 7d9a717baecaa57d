"""A neural network's table as ONNX nodes."""

from typing import Any

from roadstate_trainer.export.graph import Graph
from roadstate_trainer.export.tables.linear import weigh


def add(graph: Graph, table: dict[str, Any]) -> str:
    """In double precision, as the agent runs the table itself."""
    centred = graph.op("Sub", graph.double(), graph.constant(table["means"]))
    values = graph.op("Div", centred, graph.constant(table["scales"]))
    for depth, layer in enumerate(table["layers"]):
        values = weigh(graph, graph.op("Max", values, graph.constant(0)) if depth else values, layer)
    return graph.op("Softmax", values, axis=1)
