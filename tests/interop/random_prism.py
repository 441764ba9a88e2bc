"""Seeded PRISM models with synchronisation, overlapping guards, renaming and awkward names, and properties of them."""

import random

NAMES = ["old", "time", "step", "reward", "draw", "next", "x", "total"]


def random_model(seed):
    """The model's text, and some properties."""
    rng = random.Random(seed)
    a, b, c, shared, flag = rng.sample(NAMES, 5)
    is_chain = rng.random() < 0.4

    def number():
        left, right = rng.choices([a, b, c, shared, "1", "K"], k=2)
        forms = ["{}", "{}+{}", "{}-{}", "mod({}+4,3)", "max({},{})", "floor({}/2)", "{}*{}", "(near?{}:{})"]
        return rng.choice(forms).format(left, right)

    def condition(depth=1):
        if not depth or rng.random() < 0.5:
            return rng.choice(
                [f"{rng.choice([a, b, c, shared])}{rng.choice(['=', '!=', '<', '>='])}{rng.randint(0, 2)}"] * 4
                + ["near", flag]
            )
        return rng.choice(["({} & {})", "({} | {})", "!({}) & {}", "(({}) => ({}))"]).format(condition(0), condition(0))

    def update(own):
        names = rng.sample(own, rng.randint(0, len(own)))
        values = {name: f"!{flag}" if name == flag else f"min(2,max(0,{number()}))" for name in names}
        return " & ".join(f"({name}'={value})" for name, value in values.items()) or "true"

    def command(own):
        label = rng.choice(["", "", "go", "go", "tick"])
        chances = rng.choice([[""], ["0.5:", "0.5:"], ["p:", "1-p:"], ["1/4:", "1/4:", "1/2:"]])
        branches = " + ".join(chance + update(own + [shared] * (not label)) for chance in chances)
        return f"[{label}] {condition()} -> {branches};"

    first, second = ("\n".join(command(own) for _ in range(rng.randint(2, 4))) for own in ([a], [b, flag]))
    text = f"""{"dtmc" if is_chain else "mdp"}
const int K = 2; const double p = 0.3;
global {shared} : [0..2] init 1;
formula near = {a} = {c} | {b} > {shared};
module one {a} : [0..2];\n{first}\n[go] {a}=1 -> true; [tick] {a}=2 -> true; endmodule
module two {b} : [0..2]; {flag} : bool;\n{second}\n[] true -> 0.5:({b}'=mod({b}+1,3)) + 0.5:true; endmodule
module three = one [{a}={c}, {c}={a}, tick=tock] endmodule
label "goal" = {condition()} & {b}=2;
rewards "r" [go] {condition()} : 2; [] true : 1; {condition()} : {a}; endrewards
"""
    way, kept, k = "" if is_chain else rng.choice(["min", "max"]), condition(0), rng.randint(0, 4)
    paths = [
        'F "goal"',
        f'{kept} U "goal"',
        f'F<={k} "goal"',
        f"G {kept}",
        f'F^{{rew{{"r"}}<={k}}} "goal"',
        f"X {kept}",
    ]
    paths = [each for each in paths if way or "rew" not in each]  # on a chain, Storm may never finish those
    spans = ['F "goal"', f"C<={k + 1}", "LRA"]
    return text, [*(f"P{way}=? [ {each} ]" for each in paths), *(f'R{{"r"}}{way}=? [ {each} ]' for each in spans)]
