:- use_module(library(plunit)).
:- use_module('../../prolog/sitcalc/language/decisions').
:- use_module('../../prolog/sitcalc/language/enumerate').
:- use_module('../../prolog/sitcalc/load/load').
:- use_module('../../prolog/sitcalc/regress/regress').
:- use_module('../../prolog/sitcalc/regress/simplify').
:- use_module('../../prolog/sitcalc/language/symbols').
:- use_module('../../prolog/sitcalc/theory/syntax').
:- use_module('../../prolog/sitcalc/language/terms').
:- use_module('../../prolog/sitcalc/theory/theory').

loaded(Text, Theory) :-
    new_theory(Theory),
    load_sources(Theory, [source("", Text)], "quick", _, []).

% The query Text about the fluents x and y, simplified from the leaves up.
simplest(Text, Term) :-
    loaded("fluent(x). fluent(y).", Theory),
    query(Theory, Text, value, [], Expanded),
    simplify(Expanded, Term).

simplify(apply(Operator, Arguments), Term) :-
    !,
    maplist(simplify, Arguments, Simpler),
    simplified(Operator, Simpler, Term).
simplify(Leaf, Leaf).

:- begin_tests(syntax).

test(decimals_are_exact, Term == f(3r10, 2, [1r1000], word)) :-
    text_term(sitcalc_operators, "f(0.3, 2.0, [1e-3], \"word\")", Term, _).

test(a_computed_float_means_its_shortest_digits, Exact == 123456789r1000000000) :-
    exact(0.123456789, Exact).

test(canonical_text, Text == "at('A b',0.5,1/3)") :-
    term_text(at('A b', 1r2, 1r3), Text).

test(a_second_term_is_refused, throws(sitcalc(_, unreadable(_, _, _)))) :-
    text_term(sitcalc_operators, "a. b", _, _).

:- end_tests(syntax).

:- begin_tests(enumerate).

test(logical_goals_are_listed, Xs == [2, 3]) :-
    loaded("p(X) :- between(1, 3, X), \\+ q(X). q(1).", Theory),
    listed(Theory, X, p(X), Xs).

test(unsound_or_endless_goals_are_not,
     [ forall(member(Text, [ "p(X) :- \\+ q(X). q(1).", "p(1) :- !. p(2).", "p(X) :- X \\= 1.",
                             "p(_).", "p(X) :- between(1, inf, X).", "p(X) :- p(X)."
                           ])),
       fail
     ]) :-
    loaded(Text, Theory),
    listed(Theory, X, p(X), _).

:- end_tests(enumerate).

:- begin_tests(simplify).

test(rewrites,
     forall(member(Text-Simpler,
                   [ "x + 2 - y + x - 3"-"2 * x - y - 1",
                     "3 - 2 * x < 1"-"x > 1",
                     "max(0, max(0, x - 4) + 4)"-"max(4, x)",
                     "min(5, x) = 5"-"x >= 5",
                     "max(0, x) < 0"-"false",
                     "x > 1 and x > 2 and not x > 3"-"x > 2 and x =< 3",
                     "((x + 1) mod 5 + 2) mod 5"-"(x + 3) mod 5"
                   ]))) :-
    simplest(Text, Term),
    simplest(Simpler, Same),
    assertion(Term == Same).

test(a_clamp_is_solved_through, Term == apply(=<, [fluent(x), value(3)])) :-
    simplest("max(0, x + 2) =< 5", Term).

test(a_set_of_keys_is_a_membership, Term == apply(in, [fluent(x), value(1), value(2)])) :-
    findall([apply(=, [fluent(x), value(N)])]-value(true), member(N, [2, 1]), Rows),
    decide(Rows, value(false), Term).

:- end_tests(simplify).

:- begin_tests(spaces).

test(a_no_break_space_is_layout_outside_quotes, Plain == "f(a, 'b\u00A0c', 0'a ) % it's\n :- g") :-
    with_plain_spaces("f(a,\u00A0'b\u00A0c',\u202F0'a\u00A0) % it's\n\u00A0:- g", Plain).

:- end_tests(spaces).

:- begin_tests(decimals).

test(each_is_the_fraction_that_its_digits_spell,
     [ forall(member(Text-Expected,
                     [ "0.1"-1r10, "-999.999999999999"-(-999999999999999r1000000000000),
                       "0.30000000000000001"-30000000000000001r100000000000000000,
                       "1.0e-13"-1r10000000000000, "1234.5"-2469r2, "0.0"-0, "2.5e2"-250
                     ])),
       Term == row([Expected])
     ]) :-
    atomics_to_string(["row([", Text, "])"], Row),
    text_term(sitcalc_operators, Row, Term, _).

:- end_tests(decimals).

:- begin_tests(operators).

% An action that sets x to y * y, is possible where y is 1, and has the likelihood x.
action(action([x-apply(*, [fluent(y), fluent(y)])], apply(=, [fluent(y), value(1)]), [Sensed])) :-
    claim(factor(1), fluent(x), Sensed).

test(definitions_2_and_3,
     [ forall(member(After-Before,
                     [ "pi"-"pi", "y"-"y", "x"-"y * y", "sin(x)"-"sin(y * y)",
                       "x = 4"-"y * y = 4", "x < 4"-"y * y < 4",
                       "not x in [1, 2]"-"not y * y in [1, 2]",
                       "x = 4 or y = 1 and x = 9"-"y * y = 4 or y = 1 and y * y = 9",
                       "if(x < 4, x, 0)"-"if(y * y < 4, y * y, 0)"
                     ])),
       Regressed == Expected
     ]) :-
    action(Action),
    maplist(simplest, [After, Before], [Term, Expected]),
    regress_term(Action, Term, Regressed).

test(definition_7_adds_the_precondition_and_the_likelihood, Claims == Expected) :-
    action(Action),
    maplist(simplest, ["x < 4", "y * y < 4", "y = 1"], [After, Before, Possible]),
    maplist(claim, [formula, possible], [After, value(true)], Later),
    maplist(claim, [formula, possible, factor(1)], [Before, Possible, fluent(x)], Expected),
    regress_weight(Action, Later, Claims).

:- end_tests(operators).
