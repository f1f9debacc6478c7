:- module(sitcalc_history,
          [ regress_history/6           % +Theory, +Formula, +Conditions, +Actions, :Record, -Stages
          ]).
:- use_module(library(apply), [foldl/5, maplist/3]).
:- use_module(library(lists), [member/2, reverse/2]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/syntax', [text_term/4]).
:- use_module('../language/distributions', [is_distribution/1]).
:- use_module('../language/symbols', [query/5]).
:- use_module(regress, [regress_weight/3, claim/3]).
:- use_module(rules, [rule/3, successor/4]).
:- use_module(variables, [at_step/3, numbered/4, settle/6, awaken/3]).

/** <module> Regression through a whole history, from its last action back to S0

Theorems 4, 5 and 8 of Belle and Levesque say that the result has the value of the query.
*/

:- meta_predicate regress_history(+, +, +, +, 2, -).

%!  regress_history(+Theory, +Formula, +Conditions, +Actions, :Record, -Stages) is det.
%   Formula, Conditions and Actions are texts. Stages has what call(Record, Stage) gives for the
%   query and then for each action, last first. A Stage is stage(Time, Settled, Open, Axioms): the
%   claims that were settled there, those about the state after Time actions, and the axioms used.
regress_history(Theory, Formula, Conditions, Actions, Record, Stages) :-
    length(Actions, Count),
    reverse(Actions, Backwards),
    call_cleanup(once(( asked(Theory, Formula, Conditions, Actions, Claims),
                        stages(Backwards, run(Theory, Count, Record), 12,
                               stage(Count, [], Claims, []), Stages)
                      )),
                 retractall(waiting(_, _))).

asked(Theory, Formula, Conditions, Actions, Claims) :-
    query_claim(Theory, Actions, formula, Formula, Query),
    maplist(query_claim(Theory, Actions, given), Conditions, Given),
    length(Actions, Count),
    awaken(Count, [Query, claim(possible, value(true), [])|Given], Claims).

query_claim(Theory, Actions, Role, Text, Claim) :-
    query(Theory, Text, formula, Actions, Written),
    length([_|Actions], Next),
    at_step(Next, Written, Term),
    claim(Role, Term, Claim).

% Definition 7, item 4(c): at S0 there is nothing left to do.
stages([], run(_, _, Record), _, Stage, [Recorded]) :-
    call(Record, Stage, Recorded).
stages([Text|Earlier], Run, Room0, Stage, [Recorded|Stages]) :-
    Run = run(Theory, Count, Record),
    Stage = stage(K, _, Claims0, _),
    once(call(Record, Stage, Recorded)),
    settle(K, Room0, Claims0, Room, Open, Settled),
    catch(once(action(Theory, K, Text, Open, Action, Axioms)),
          sitcalc(Place, Problem),
          throw(sitcalc(Place, in_action(K, Count, Text, Problem)))),
    regress_weight(Action, Open, Regressed),
    Time is K - 1,
    awaken(Time, Regressed, Claims),
    stages(Earlier, Run, Room, stage(Time, Settled, Claims, Axioms), Stages).

% Action K as regress.pl takes it, with its effects on just the fluents of Claims.
action(Theory, K, Text, Claims, action(Values, Possible, Likelihoods), Used) :-
    memoized(rule(Text), indexed_rule(Theory, Text), Rule),
    Rule = rule(_, _, Outcomes, Precondition, Likelihood, _, _),
    findall(F, ( member(claim(_, _, Some), Claims), member(F, Some) ), All),
    sort(All, Fluents),
    findall(F-Axiom, ( member(F, Fluents), effect(Theory, Text, Rule, F, Axiom) ), Effects),
    foldl(new_value(K), Effects, Values, 1-Likelihoods, _-Weights),
    Precondition = axiom(Written, _, _),
    at_step(K, Written, Possible),
    findall(Claim, weight(K, Outcomes, Likelihood, Claim), Weights),
    findall(Axiom, used(Precondition, Outcomes, Likelihood, Effects, Axiom), Used).

% An action may have thousands of effects, so each is kept under a key of its own.
indexed_rule(Theory, Text, rule(Action, Declared, Outcomes, Possible, Likelihood, [], Extent)) :-
    text_term(Theory, Text, Written, _),
    rule(Theory, Written, rule(Action, Declared, Outcomes, Possible, Likelihood, Effects, Extent)),
    forall(member(F-Axiom, Effects), memoized(effect(Text, F), =(Axiom), _)).

effect(Theory, Text, Rule, F, Axiom) :-
    memoized(effect(Text, F), unlisted_effect(Theory, Rule, F), Axiom),
    Axiom \== none.

unlisted_effect(Theory, rule(Action, _, _, _, _, _, partial), F, Axiom) :-
    successor(Theory, Action, F, Axiom).
unlisted_effect(_, _, _, none).

% An effect that is a distribution is one more hidden value.
new_value(K, F-axiom(Written, _, _), F-Value, N-Drawn, Next-Rest) :-
    at_step(K, Written, Term),
    (   is_distribution(Term)
    ->  numbered('_D', K, N, Name),
        Value = hidden(Name, any),
        claim(hidden(Name), Term, Claim),
        Drawn = [Claim|Rest],
        Next is N + 1
    ;   Value-Next-Drawn = Term-N-Rest
    ).

weight(K, _, axiom(Written, _, _), Claim) :-
    at_step(K, Written, Likelihood),
    claim(factor(K), Likelihood, Claim).
weight(K, Outcomes, _, Claim) :-
    member(outcome(Argument, axiom(Written, _, _)), Outcomes),
    maplist(at_step(K), [Argument, Written], [Value, Dist]),
    (   Value = hidden(Name, _)
    ->  claim(hidden(Name), Dist, Claim)
    ;   claim(reading(K), apply(pdf, [Dist, Value]), Claim)
    ).

used(Precondition, _, _, _, Precondition) :- Precondition \= axiom(_, _, none).
used(_, Outcomes, _, _, Axiom) :- member(outcome(_, Axiom), Outcomes).
used(_, _, Likelihood, _, Likelihood) :- Likelihood \== none.
used(_, _, _, Effects, F-Axiom) :- member(F-Axiom, Effects).
