"""A Pygments lexer for `.mdp` files."""

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, default, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from mdplang.language.resolve.builtins import FUNCTIONS

_DECLARATIONS = ("param", "let", "var", "action", "region", "flag", "rock", "cost", "type", "table", "policy")
_STATEMENTS = (
    "title", "discount", "horizon", "clusters", "minimize", "import", "every", "start", "reward", "terminal", "grid",
    "criterion", "moves", "slip", "wall", "goal", "require", "measure", "expect", "for", "move",
)  # fmt: skip
_CONNECTING = (
    "if", "then", "else", "when", "with", "within", "where", "after", "in", "for", "from", "by", "seed", "cell",
    "inflate", "sideways", "reward", "terminal", "to", "takes", "between",
)  # fmt: skip
_NAME = r"[^\W\d]\w*"
_NOT_ASSIGNED = r"\b(?![^\S\n]*(?:[-+]?=|[]),:*/<>])|\[|(?:\s|#.*)*+\})"


class MdpLexer(RegexLexer):
    """Most keywords are free to use as names, so a word is one only at a statement's start, or after a value."""

    name = "mdplang"
    aliases: ClassVar = ["mdp", "mdplang"]
    filenames: ClassVar = ["*.mdp"]
    mimetypes: ClassVar = ["text/x-mdplang"]

    tokens: ClassVar = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (
                rf"({'|'.join(_DECLARATIONS)})([^\S\n]+)({_NAME})",
                bygroups(Keyword.Declaration, Whitespace, Name.Variable),
                "operator",
            ),
            (r"(every)([^\S\n]+)(step)\b", bygroups(Keyword, Whitespace, Keyword), "operator"),
            (r"(criterion)([^\S\n]+)(average)\b", bygroups(Keyword, Whitespace, Keyword), "operator"),
            (r"(?:start|goal|wall)\b(?=[^\S\n]+(?:at|where|between|from)\b)", Keyword, "operator"),
            (r"(move|grid)([^\S\n]+)(to|from)\b", bygroups(Keyword, Whitespace, Keyword), "value"),
            (r"(terminal|minimize)([^\S\n]+)(when|within)\b", bygroups(Keyword, Whitespace, Keyword), "value"),
            (words(_STATEMENTS, suffix=_NOT_ASSIGNED), Keyword, "value"),
            default("value"),
        ],
        "value": [
            (r"(?:if|else)\b", Keyword),
            (r"(?:not|always|eventually|next|G|F|X)\b", Operator.Word),
            (r"(?:true|false)\b", Keyword.Constant, ("#pop", "operator")),
            (words(tuple(FUNCTIONS), suffix=r"(?=\()"), Name.Builtin, ("#pop", "operator")),
            (_NAME, Name, ("#pop", "operator")),
            (r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?", Number, ("#pop", "operator")),
            (r'"{3}[\s\S]*?(?:"{3}(?!")|\Z)', String.Heredoc, ("#pop", "operator")),
            (r""""(?:[^"\\\n]|\\.)*"|'[^\n][^'\n]*'""", String, ("#pop", "operator")),
            (r"[^\S\n]+", Whitespace),
            (r"\{(?=\s*[-\w.]+\s*[,:}])", Punctuation),
            default(("#pop", "operator")),
        ],
        "operator": [
            (r"[^\S\n]+", Whitespace),
            (r"#.*", Comment.Single),
            (r"\n", Whitespace, "#pop"),
            (r"[;{}]", Punctuation, "#pop"),
            (
                r"(with)([^\S\n]+)((?:(?:max|min)[^\S\n]+)?probability)\b(?!\s*=[^=])",
                bygroups(Keyword, Whitespace, Keyword),
            ),
            (r"in[^\S\n]+place\b(?=[^\S\n]*(?:[\n;#]|$))|unknown[^\S\n]+free\b|terminal\b", Keyword),
            (r"(?:and|or|until|U|W|not[^\S\n]+in)\b", Operator.Word, ("#pop", "value")),
            (r"x(?![^\W\d])", Keyword, ("#pop", "value")),
            (words((*_CONNECTING, "at"), suffix=r"\b"), Keyword, ("#pop", "value")),
            (r"\.\.|[-+*/%<>=!&|~]+", Operator, ("#pop", "value")),
            (r":[^\S\n]*\{|[(\[,:]", Punctuation, ("#pop", "value")),
            (r"[)\]]", Punctuation),
            (r"(?=[^\W\d]|\.?\d)", Text, ("#pop", "value")),
            (r".", Text),
        ],
    }
