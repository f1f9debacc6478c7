:- module(sitcalc_regress,
          [ regression_data/5           % +Theory, +Formula, +Actions, +Each, -Data
          ]).
:- use_module(library(apply), [foldl/5, maplist/2, maplist/3, partition/4]).
:- use_module(library(lists), [append/2, append/3, member/2, reverse/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [text_term/4]).
:- use_module('../language/distributions', [is_distribution/1]).
:- use_module('../language/symbols', [query/5]).
:- use_module('../language/terms', [subterms/4, leaves/2, size/3, part/2]).
:- use_module(rules, [rule/3, successor/4]).
:- use_module(simplify, [simplified/3]).
:- use_module('../bridge/wire', [term_tokens/2, axiom_data/2, effect_data/2]).

/** <module> Regression through a whole history

This is T and R of Belle and Levesque (2013), Definitions 2, 3 and 7, with two corrections. An
action must have been possible: `Poss and F`, not `Poss implies F`. And a likelihood is regressed
like any other term, so that it weighs the value that the fluent had when it was sensed.

What is being regressed is a list of claims, claim(Role, Term, Fluents). Role is one of:

    formula          the query
    possible         the preconditions so far
    factor(K)        a likelihood or reading of action K
    hidden(Name)     the distribution of a hidden value
    named(Name)      the meaning of a variable

Substitution can double a term at each action. So a large claim is settled: its fluents become
variables, `exists(H1, H1 = h and ...)`, and only their short definitions are regressed further.
*/

:- thread_local rule_of/2, effect_of/3, waiting/2, is_named/1.

% Definitions 2 and 3. Values pairs each fluent that the action changes with the right side of its
% successor state axiom. Formulas are terms here, so the one operator is both T and R.
regressed(Values, Term, Before) :-
    (   memberchk(Term-Value, Values)
    ->  Before = Value
    ;   Term = apply(Operator, Arguments)
    ->  maplist(regressed(Values), Arguments, Regressed),
        (   Regressed == Arguments
        ->  Before = Term
        ;   simplified(Operator, Regressed, Before)
        )
    ;   subterms(Term, Arguments, Before, Regressed)
    ->  maplist(regressed(Values), Arguments, Regressed)
    ;   Before = Term
    ).

% Definition 7, item 4: belief after action K, in terms of belief before it.
step(Theory, K, Text, Claims0, Claims, Used) :-
    rule_for(Theory, Text, Rule),
    Rule = rule(_, _, Outcomes, Precondition, Likelihood, _, _),
    fluents_of(Claims0, Fluents),
    findall(F-Axiom, ( member(F, Fluents), effect(Theory, Text, Rule, F, Axiom) ), Effects),
    foldl(new_value(K), Effects, Values, 1-Drawn, _-[]),
    maplist(regress_claim(Values), Claims0, Regressed),
    require(K, Precondition, Regressed, Guarded),
    findall(Claim, weight(K, Outcomes, Likelihood, Claim), Weights),
    append([Guarded, Drawn, Weights], Claims),
    findall(Axiom, used(Precondition, Outcomes, Likelihood, Effects, Axiom), Used).

regress_claim(Values, claim(Role, Term, Fluents), Claim) :-
    (   member(fluent(F)-_, Values),
        memberchk(F, Fluents)
    ->  regressed(Values, Term, Before),
        claim(Role, Before, Claim)
    ;   Claim = claim(Role, Term, Fluents)
    ).

% An effect that is a distribution is one more hidden value.
new_value(K, F-axiom(Written, _, _), fluent(F)-Value, N-Drawn, Next-Rest) :-
    at_step(K, Written, Term),
    (   is_distribution(Term)
    ->  numbered('_D', K, N, Name),
        Value = hidden(Name, any),
        claim(hidden(Name), Term, Claim),
        Drawn = [Claim|Rest],
        Next is N + 1
    ;   Value-Next-Drawn = Term-N-Rest
    ).

require(_, axiom(value(true), _, _), Claims, Claims) :- !.
require(K, axiom(Written, _, _), [Formula, Claim0|Others], [Formula, Claim|Others]) :-
    Claim0 = claim(possible, Later, _),
    at_step(K, Written, Precondition),
    simplified(and, [Precondition, Later], Possible),
    claim(possible, Possible, Claim).

weight(K, _, axiom(Written, _, _), Claim) :-
    at_step(K, Written, Likelihood),
    claim(factor(K), Likelihood, Claim).
weight(K, Outcomes, _, Claim) :-
    member(outcome(Argument, axiom(Written, _, _)), Outcomes),
    maplist(at_step(K), [Argument, Written], [Value, Dist]),
    (   Value = hidden(Name, _)
    ->  claim(hidden(Name), Dist, Claim)
    ;   claim(factor(K), apply(pdf, [Dist, Value]), Claim)
    ).

used(Precondition, _, _, _, Precondition) :- Precondition \= axiom(_, _, none).
used(_, Outcomes, _, _, Axiom) :- member(outcome(_, Axiom), Outcomes).
used(_, _, Likelihood, _, Likelihood) :- Likelihood \== none.
used(_, _, _, Effects, F-Axiom) :- member(F-Axiom, Effects).

claim(Role, Term, claim(Role, Term, Fluents)) :-
    leaves(Term, Leaves),
    findall(F, member(fluent(F), Leaves), Fluents).

fluents_of(Claims, Fluents) :-
    findall(F, ( member(claim(_, _, Some), Claims), member(F, Some) ), All),
    sort(All, Fluents).

% The rule of each distinct action is made once.

rule_for(_, Text, Rule) :-
    rule_of(Text, Rule),
    !.
rule_for(Theory, Text, Rule) :-
    text_term(Theory, Text, Written, _),
    rule(Theory, Written, rule(Action, Declared, Outcomes, Possible, Likelihood, Effects, Extent)),
    Rule = rule(Action, Declared, Outcomes, Possible, Likelihood, [], Extent),
    assertz(rule_of(Text, Rule)),
    forall(member(F-Axiom, Effects),
           ( term_hash(Text-F, Key), assertz(effect_of(Key, Text-F, Axiom)) )).

effect(Theory, Text, rule(Action, _, _, _, _, _, Extent), F, Axiom) :-
    (   term_hash(Text-F, Key),
        effect_of(Key, Text-F, Axiom)
    ->  true
    ;   Extent == partial,
        successor(Theory, Action, F, Axiom)
    ).

% A term of the rule for action K, or of the query, as a term of the derivation. Its hidden values
% become that action's own. Parts and after/2 become variables, whose definitions wait their turn.

at_step(K, Term, Placed) :-
    Time is K - 1,
    placed_at(Time, K, Term, Placed).

placed_at(_, K, hidden(Outcome, _), hidden(Name, any)) :-
    !,
    atom_concat('_', Digits, Outcome),
    atom_number(Digits, N),
    numbered('_Y', K, N, Name).
placed_at(Time, K, part(Id), Variable) :-
    !,
    part(Id, Term),
    named(Time, K, part(Id), Term, Variable).
placed_at(_, K, apply(after, [Count, Term]), Variable) :-
    !,
    (   Count = value(Time), integer(Time), 0 =< Time, Time < K
    ->  variant_sha1(Term, Hash),
        named(Time, K, after(Hash), Term, Variable)
    ;   Last is K - 1,
        refuse(after_what('$term'(Count), Last))
    ).
placed_at(Time, K, Term, Placed) :-
    (   subterms(Term, Arguments, Twin, Terms)
    ->  maplist(placed_at(Time, K), Arguments, Terms),
        (   Twin = apply(Operator, Terms)
        ->  simplified(Operator, Terms, Placed)
        ;   Placed = Twin
        )
    ;   Placed = Term
    ).

numbered(Prefix, K, 1, Name) :- !, atom_concat(Prefix, K, Name).
numbered(Prefix, K, N, Name) :- atomic_list_concat([Prefix, K, '_', N], Name).

% The variable for Written in the state after Time actions. Python picks a name from What.
named(Time, K, What, Written, hidden(Name, any)) :-
    format(atom(Name), "_~d ~d ~q", [Time, K, What]),
    (   is_named(Name)
    ->  true
    ;   assertz(is_named(Name)),
        placed_at(Time, K, Written, Term),
        claim(named(Name), Term, Claim),
        assertz(waiting(Time, Claim))
    ).

awaken(Time, Claims0, Claims) :-
    findall(Claim, retract(waiting(Time, Claim)), Due),
    append(Claims0, Due, Claims).

% Settling. The formula and the preconditions stay open while they are short. The other claims are
% settled together once they have piled up, or each would be regressed through the whole history.

settle(Time, Room0, [Formula0, Possible0|Others], Room, Claims, Settled) :-
    (   length(Others, Count),
        Count > Room0
    ->  Due-Open = Others-[]
    ;   partition(is_large, Others, Due, Open)
    ),
    (   is_large(Possible0)
    ->  Possible = claim(possible, value(true), []),
        maplist(settled(Time), [Possible0|Due], Settled)
    ;   Possible = Possible0,
        maplist(settled(Time), Due, Settled)
    ),
    (   is_large(Formula0)
    ->  settled(Time, Formula0, Formula)
    ;   Formula = Formula0
    ),
    awaken(Time, [Formula, Possible|Open], Claims),
    (   Open == []
    ->  length(Claims, Kept),
        Room is 8 + 2 * Kept
    ;   Room = Room0
    ).

is_large(claim(_, Term, Fluents)) :-
    Fluents \== [],
    length(Fluents, Count),
    size(Term, 0, Size),
    Size > 40 + 4 * Count.
is_large(claim(possible, apply(and, Terms), _)) :-
    length(Terms, Count),
    Count > 40.

settled(Time, claim(Role, Term, Fluents), claim(Role, Closed, [])) :-
    findall(fluent(F)-Name, ( member(F, Fluents), named(Time, 0, F, fluent(F), Name) ), Values),
    regressed(Values, Term, Closed).

%!  regression_data(+Theory, +Formula, +Actions, +Each, -Data) is det.
%   Regress the text Formula through the texts Actions. Data has a stage for the query and then one
%   for each action, last first: [SettledClaims, OpenClaims, Axioms]. Unless Each is 1, only the
%   stage that reaches the initial state has its open claims and axioms.
regression_data(Theory, Formula, Actions, Each, Data) :-
    Notes = [rule_of(_, _), effect_of(_, _, _), waiting(_, _), is_named(_)],
    call_cleanup(once(stages(Theory, Formula, Actions, Each, Data)), maplist(retractall, Notes)).

stages(Theory, Text, Actions, Each, Stages) :-
    query(Theory, Text, formula, Actions, Written),
    length(Actions, Count),
    Next is Count + 1,
    at_step(Next, Written, Term),
    claim(formula, Term, Formula),
    awaken(Count, [Formula, claim(possible, value(true), [])], Claims),
    reverse(Actions, Backwards),
    stages(Backwards, run(Theory, Count, Each), Count, 12, Claims, []-[], Stages).

stages([], _, _, _, Claims, Settled-Used, [Stage]) :-
    stage_data(1, Settled, Claims, Used, Stage).
stages([Action|Earlier], Run, K, Room0, Claims0, Settled-Used, [Stage|Stages]) :-
    Run = run(Theory, Count, Each),
    stage_data(Each, Settled, Claims0, Used, Stage),
    settle(K, Room0, Claims0, Room, Open, Closed),
    atom_string(Text, Action),
    catch(once(step(Theory, K, Text, Open, Regressed, Axioms)),
          sitcalc(Place, Problem),
          throw(sitcalc(Place, in_action(K, Count, Action, Problem)))),
    Time is K - 1,
    awaken(Time, Regressed, Claims),
    stages(Earlier, Run, Time, Room, Claims, Closed-Axioms, Stages).

stage_data(0, Settled, _, _, [Data, [], []]) :-
    !,
    maplist(claim_data, Settled, Data).
stage_data(1, Settled, [claim(_, Formula, _), Possible|Others], Used, [Data, OpenData, UsedData]) :-
    maplist(claim_data, Settled, Data),
    Possible = claim(_, Precondition, _),
    simplified(and, [Precondition, Formula], Both),
    findall(claim(later(Name, Time), Term, _), waiting(Time, claim(named(Name), Term, _)), Waiting),
    append([claim(formula, Both, _), claim(normaliser, Precondition, _)|Others], Waiting, Open),
    maplist(claim_data, Open, OpenData),
    maplist(used_data, Used, UsedData).

used_data(F-Axiom, Data) :- !, effect_data(F-Axiom, Data).
used_data(Axiom, [""|Data]) :- axiom_data(Axiom, Data).

claim_data(claim(later(Name, Time), Term, _), Data) :-
    !,
    claim_data(claim(named(Name), apply(after, [value(Time), Term]), _), Data).
claim_data(claim(Role, Term, _), [Kind, Key, Tokens]) :-
    Role =.. [Name|Keys],
    atom_string(Name, Kind),
    atomics_to_string(Keys, Key),
    term_tokens(Term, Tokens).
