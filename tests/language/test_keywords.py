"""A keyword that is not reserved can be any kind of name, in any position."""

import pytest
from pygments.token import Keyword, Operator

from mdplang.dynamics import build
from mdplang.language import format_source, parse_program
from mdplang.language.highlight import MdpLexer
from mdplang.language.text.mistakes import RESERVED
from mdplang.language.text.parser import grammar

WORDS = sorted(
    {each.pattern.value for each in grammar().terminals if each.pattern.value.isalpha()} - set(RESERVED) | {"from"}
)
NUMBER, ARRAY = "var @: 0..9 = 1\n", "var @[0..1]: 0..9 = 1\n"
USES = [  # each pays 2
    NUMBER + "action a {\n  @ = 2\n  reward @\n}",
    NUMBER + "action a {\n  @ = 0\n  @ += 3\n  @ -= 1\n  reward @\n}",
    NUMBER + "action a { @ = 2 }\nevery step { reward @ }",
    NUMBER + "action a {\n  if @ > 0 { @ = 0 }\n  @ = 2\n  reward @ when @ == 2\n}",
    ARRAY + "action a {\n  @[1] = 1\n  @[@[0]] += 1\n  reward @[1]\n}",
    NUMBER + "reward @ + @ * (-@) ** 2 when not @ < @ and @ <= @\nterminal when @ > 1",
    NUMBER + "reward if @ == 1 then 2 * @ else @\nrequire G @ > 0\nmeasure @ == 1 U @ == 2",
    "param @ = 2\nvar n: @..@ = @\nreward @\nexpect value == @ within @ with @ = 2",
    "let @ = 2\nreward [@, @][0]",
    "let @(n) = n + 1\nreward @(1)",
    "let f(@) = @ + 1\nreward f(1)",
    "action @ { reward 2 when do(@) }",
    "action a(@: 2..2) when @ > 0 { reward @ }",
    "action a {\n  let @ = 2\n  reward @\n}",
    "action a { for @ in 2..2 { reward @ } }",
    "reward sum(@ for @ in 2..2)",
    "var m: {@, other} = @\nreward 2 when m == @",
    "type @ = 2..2\nvar n[@, @]: @ = 2\nreward sum(n[i, i] for i in @)",
    "type t = {@, other}\nparam w = {@: 2, other: 1}\nreward w[@] when @ in {@} and other not in {@, @}",
    "type t = {\n  other,\n  @\n}\nparam w = {\n  @: 2,\n  other: 1\n}\nreward w[@] when @ in {\n  @\n}",
    "type t = {other, @}\nreward {other: 1, @: 2}[@]",
    "param @ = 1\naction a when @ > 0 takes @ { reward 2 * @ }",
    "param @ = [2]\naction a { for i in @ { reward i } }",
    "let @ = true\nreward sum(i for i in 2..2 if @)",
    "action a(@[0..0]: 2..2) {\n  let b = @\n  reward weighted(@: @ for @ in b)\n}",
    "action @ { reward 2 }\npolicy @: if true then @ else @",
    "reward 2\nmeasure @: X true\nterminal when met(@) and false",
    "cost @: 1\nreward 2\nrequire @: total(@) <= 1",
]


@pytest.mark.parametrize("word", WORDS)
def test_a_keyword_is_free_as_a_name(word):
    for use in USES:
        text = "horizon 1\n" + use.replace("@", word) + "\n"
        assert build(parse_program(text), compiled=False).mdp.rewards[0] == 2, text
        assert format_source(text) == text
        marked = {
            start
            for start, kind, _ in MdpLexer().get_tokens_unprocessed(text)
            if kind in Keyword or kind in Operator.Word
        }
        pieces = ("horizon 1\n" + use).split("@")
        names = {len(word.join(pieces[:count])) for count in range(1, len(pieces))}
        assert marked.isdisjoint(names), text
