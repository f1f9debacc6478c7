:- module(sitcalc_rules,
          [ rule/3,                     % +Theory, +Written, -Rule
            native_rule/3,              % +Theory, +Written, -Rule
            successor/4                 % +Theory, +Action, +Fluent, -Axiom
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module('../theory/problems', [at/2]).
:- use_module('../theory/theory', [axiom/4]).
:- use_module('../language/enumerate', [solutions/4, mentioned/2]).
:- use_module('../language/fluents', [fluent_declaration/4, fluent_instances/3]).
:- use_module('../language/lookup', [precondition/4]).
:- use_module('../language/match', [holes/3, inspect/1, subterm/3]).
:- use_module(actions, [action_form/3, declared/3]).
:- use_module(answers, [answer/5, agreed/4]).
:- use_module(outcomes, [outcomes/4, with_lists/2]).

/** <module> All that the axioms say about one form of action

Everything in a rule is a term about the state before the action:

    rule(Action, Declared, Outcomes, Precondition, Likelihood, Effects, Extent)

Effects are pairs Fluent-Axiom. Extent is `complete`, or `partial` if the action may change more
fluents than can be listed; successor/4 then answers for each. A missing axiom is `none`.

Hook: rule_hook(+Theory, +Written, -Rule) and successor_hook(+Theory, +Action, +Fluent, -Axiom) are
tried first. The second gives `none` for a fluent that keeps its value.
*/

:- multifile rule_hook/3, successor_hook/4.

%!  rule(+Theory, +Written, -Rule) is det.
%   Throws inspected(Slots) if the rule depends on the numbers in those slots.
rule(Theory, Written, Rule) :-
    (   rule_hook(Theory, Written, Found)
    ->  Rule = Found
    ;   native_rule(Theory, Written, Rule)
    ).

%!  native_rule(+Theory, +Written, -Rule) is det.
%   What the clauses of the theory language say, without the hook.
native_rule(Theory, Written, Rule) :-
    with_lists(Theory, Written),
    action_form(Theory, Written, Action),
    declared(Theory, Action, Declared),
    catch(action_rule(Theory, Action, Declared, Rule),
          sitcalc(Place, Problem),
          blame(Action, Place, Problem)).

action_rule(Theory, Form, Declared, Rule) :-
    Rule = rule(Action, Declared, Outcomes, Precondition, Likelihood, Effects, Extent),
    Precondition = axiom(Possible, poss, Place),
    outcomes(Theory, Form, Outcomes, Action),
    precondition(scope(Theory, axiom, 0), Action, Possible, Place),
    (   Possible == value(false)
    ->  [Likelihood, Effects, Extent] = [none, [], complete]
    ;   likelihood(Theory, Action, Likelihood),
        effects(Theory, Action, Effects, Extent)
    ),
    (   [Outcomes, Possible, Likelihood, Effects, Extent] == [[], value(true), none, [], complete],
        has_only_plain_readings(Theory, Action)
    ->  throw(sitcalc(query, unread))
    ;   true
    ).

% A sensor's action that does nothing at all is misspelt, unless a body has passed it over.
has_only_plain_readings(Theory, Action) :-
    functor(Action, Name, Arity),
    functor(General, Name, Arity),
    findall(Body, axiom(Theory, reading(General, _, _), Body, _), Bodies),
    sort(Bodies, [true]).

% The axiom is not at fault if the history gave it a symbol in place of a number.
blame(Action, Place, Problem) :-
    (   culprit(Problem, Culprit),
        subterm(Action, [_|_], Argument),
        Argument == Culprit
    ->  throw(sitcalc(query, Problem))
    ;   throw(sitcalc(Place, Problem))
    ).

culprit(wrong_kind(_, Culprit, _, _), Culprit).
culprit(prolog(error(type_error(evaluable, Culprit/0), _)), Culprit).
culprit(not_fluent(F, _), Culprit) :- compound(F), arg(_, F, Culprit).
culprit(no_entry(Head), Culprit) :- compound(Head), arg(_, Head, Culprit).

likelihood(Theory, Action, Likelihood) :-
    findall(Answer, answer(Theory, likelihood(Action, E), number, E, Answer), Answers),
    functor(Action, Name, Arity),
    (   agreed(Answers, Name/Arity, value(1), Axiom)
    ->  Likelihood = Axiom
    ;   Likelihood = none
    ).

%!  successor(+Theory, +Action, +Fluent, -Axiom) is semidet.
%   The right side of Fluent's successor state axiom for Action. Fails if it keeps its value.
successor(Theory, Action, F, Axiom) :-
    successor_hook(Theory, Action, F, Found),
    !,
    Found \== none,
    Axiom = Found.
successor(Theory, Action, F, Axiom) :-
    findall(Answer, answer(Theory, ssa(F, Action, E), dist, E, Answer), Answers),
    agreed(Answers, F, fluent(F), Axiom),
    Axiom \= axiom(fluent(F), _, _).

% Where an action touches thousands of fluents, a query seldom needs more than a few of them.
effects(Theory, Action, Effects, Extent) :-
    findall(Targets, targets(Theory, Action, Targets), Lists),
    (   \+ memberchk(unlisted, Lists),
        append(Lists, All),
        sort(All, Candidates),
        length(Candidates, Count),
        Count =< 2000
    ->  Extent = complete,
        findall(F-Axiom,
                ( member(F, Candidates),
                  is_fluent(Theory, F),
                  successor(Theory, Action, F, Axiom)
                ),
                Effects)
    ;   Extent-Effects = partial-[]
    ).

% `ssa(clear(Y), move(_, Y), false)` says nothing if Y is the table, but Y may not be a typo.
is_fluent(Theory, F) :-
    (   fluent_declaration(Theory, F, _, _)
    ->  true
    ;   subterm(F, _, Symbol),
        atom(Symbol),
        \+ mentioned(Theory, Symbol)
    ->  throw(sitcalc(query, not_fluent(F, Theory)))
    ).

% For each clause that may match, `unlisted` or a list with all the fluents that it changes.
targets(Theory, Action, Targets) :-
    holes(Action, Skeleton, Holes),
    axiom(Theory, ssa(F, Skeleton, _), Body, Place),
    (   ground(F)
    ->  Targets = [F]
    ;   inspect_naming(Holes, F),
        at(Place, instances(Theory, F, Holes, Body, Fluents))
    ->  Targets = Fluents
    ;   forall(( member(Variable-Term, Holes), occurs(Variable, Body) ), inspect([Term])),
        Targets = unlisted
    ).

inspect_naming([], _) :- !.
inspect_naming(Holes, F) :-
    findall(Term, ( member(Variable-Term, Holes), occurs(Variable, F) ), Terms),
    inspect(Terms).

occurs(Variable, Term) :-
    var(Variable),
    term_variables(Term, Variables),
    member(Other, Variables),
    Other == Variable,
    !.

% The body often names the fluent outright, which is much quicker than trying them all.
instances(Theory, F, Holes, Body, Fluents) :-
    (   Body \== true,
        inspect_naming(Holes, Body),
        solutions(Theory, F-Holes, Body, Found)
    ->  findall(Pattern, member(Pattern-_, Found), Patterns)
    ;   Patterns = [F]
    ),
    maplist(matching_fluents(Theory), Patterns, Lists),
    append(Lists, Fluents).

matching_fluents(Theory, Pattern, Fluents) :-
    (   ground(Pattern)
    ->  Fluents = [Pattern]
    ;   fluent_instances(Theory, Pattern, Fluents)
    ).
