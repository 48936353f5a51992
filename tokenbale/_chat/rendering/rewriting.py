"""Adds calls to a parsed template, so that it reports what it spends and which message it is printing.

Each call is a filter whose name starts with "@". None of them changes the template's output.
"""

from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.visitor import NodeTransformer

from tokenbale._chat.rendering import budget
from tokenbale._chat.rendering.sandbox import GENERATION

_NODE_COST = 8  # what running one node of a loop's body counts as, in characters
# The output of these goes into a string first, so its place in the text is not known when it is written.
_CAPTURING = (nodes.Macro, nodes.CallBlock, nodes.FilterBlock, nodes.AssignBlock, nodes.Block)
_SLOW_TESTS = ("lower", "upper")


def _call(name: str, value: nodes.Node, *args: Any) -> nodes.Filter:
    arguments = [arg if isinstance(arg, nodes.Node) else nodes.Const(arg) for arg in args]
    return nodes.Filter(value, f"@{name}", arguments, [], None, None, lineno=value.lineno)


def _statement(name: str, line: int, value: Any, *args: Any) -> nodes.ExprStmt:
    value = value if isinstance(value, nodes.Node) else nodes.Const(value, lineno=line)
    return nodes.ExprStmt(_call(name, value, *args), lineno=line)


class Rewriter(NodeTransformer):
    def __init__(self) -> None:
        self.has_tags = False
        self.has_captured_tags = False
        self._captures = 0
        self._loops = 0

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        is_capturing = isinstance(node, _CAPTURING) or (isinstance(node, nodes.For) and node.recursive)
        self._captures += is_capturing
        try:
            return self._rewrite(node)
        finally:
            self._captures -= is_capturing

    def _rewrite(self, node: nodes.Node) -> Any:
        if isinstance(node, nodes.For):
            return self._loop(node)
        if isinstance(node, nodes.With) and node.values == [nodes.Const(GENERATION)]:
            return self._generation(node)
        self.generic_visit(node)
        if isinstance(node, nodes.BinExpr) and node.operator in budget.OPERATORS:
            return _call(node.operator, node.left, node.right)
        if isinstance(node, nodes.Concat):
            return _call("~", nodes.List(node.nodes, lineno=node.lineno))
        if isinstance(node, nodes.Expr) and _is_costly(node):
            return _call("made", node)
        if isinstance(node, nodes.Output):
            node.nodes = [self._printed(item) for item in node.nodes]
        if isinstance(node, nodes.EvalContextModifier) and not all(_is_constant(item.value) for item in node.options):
            raise TemplateSyntaxError("autoescape takes only true or false", node.lineno)
        if isinstance(node, nodes.Macro | nodes.CallBlock):
            node.body.insert(0, _statement("spend", node.lineno, _cost(node)))
        return node

    def _printed(self, node: nodes.Expr) -> nodes.Expr:
        if isinstance(node, nodes.Const | nodes.TemplateData):
            return node
        # jinja2 computes constant output while it compiles, where no limit applies. `context and x` is not constant.
        return nodes.And(nodes.ContextReference(), _call("made", node) if self._captures else node, lineno=node.lineno)

    def _loop(self, node: nodes.For) -> list[nodes.Node]:
        depth = self._loops
        line = node.lineno
        self._loops += 1
        self.generic_visit(node)
        self._loops -= 1
        if node.test is not None:
            node.test = _call("made", node.test)
        if self._captures or not isinstance(node.target, nodes.Name):
            node.body.insert(0, _statement("spend", line, _cost(node)))
            return [node]
        variable = nodes.Name(node.target.name, "load", lineno=line)
        node.body = [added for item in node.body for added in _with_lookup(item, variable, depth)]
        node.body.insert(0, _statement("enter", line, variable, depth, _cost(node)))
        return [node, _statement("enter", line, None, depth, 0)]

    def _generation(self, node: nodes.With) -> list[nodes.Node]:
        node.values = []
        self.generic_visit(node)
        if self._captures:
            self.has_captured_tags = True
            return [node]
        self.has_tags = True
        return [_statement("tag", node.lineno, True), node, _statement("tag", node.lineno, False)]


def _with_lookup(node: nodes.Node, variable: nodes.Name, depth: int) -> list[nodes.Node]:
    """In `for i in range(n)`, the statement `set message = messages[i]` says which message is printed."""
    if isinstance(node, nodes.Assign) and isinstance(node.target, nodes.Name):
        is_lookup = isinstance(node.node, nodes.Getitem) and node.node.arg == variable
        if is_lookup:
            message = nodes.Name(node.target.name, "load", lineno=node.lineno)
            return [node, _statement("enter", node.lineno, message, depth, 0)]
    if isinstance(node, nodes.If):
        for branch in (node, *node.elif_):
            branch.body = [added for item in branch.body for added in _with_lookup(item, variable, depth)]
        node.else_ = [added for item in node.else_ for added in _with_lookup(item, variable, depth)]
    return [node]


def _is_costly(node: nodes.Expr) -> bool:
    """Whether an expression builds a value, or may compare two large ones."""
    if isinstance(node, nodes.List | nodes.Tuple | nodes.Dict):
        return getattr(node, "ctx", "load") == "load" and not _is_constant(node)
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Slice)
    if isinstance(node, nodes.Compare):
        return any(
            not _is_constant(item.expr) and (item.op in ("in", "notin") or not _is_constant(node.expr))
            for item in node.ops
        )
    if isinstance(node, nodes.Test):
        return node.name in _SLOW_TESTS or not all(map(_is_constant, node.args))
    return False


def _is_constant(node: nodes.Node) -> bool:
    if isinstance(node, nodes.List | nodes.Tuple | nodes.Dict | nodes.Pair):
        return all(map(_is_constant, node.iter_child_nodes()))
    return isinstance(node, nodes.Const | nodes.TemplateData)


def _cost(node: nodes.Node) -> int:
    return _NODE_COST * sum(1 for _ in node.find_all((nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const)))
