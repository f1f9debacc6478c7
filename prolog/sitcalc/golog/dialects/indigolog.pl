:- module(sitcalc_indigolog,
          [ indigolog_items/3,          % +Theory, +Own, -Items
            value_after/4               % +Theory, +Fluent, +History, -Value
          ]).
:- use_module(library(apply), [exclude/3, maplist/2]).
:- use_module(library(lists), [append/3, member/2, nth1/3]).
:- use_module(library(occurs), [sub_term/2]).
:- use_module('../../language/match', [applies/4, holes/3, inspect/1, bare/2]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../language/terms', [decide/3]).
:- use_module('../../theory/theory', [axiom/4, axiom/5, declares/3]).
:- use_module(conditions, [condition_goal/4, question/3, truth/3]).
:- use_module(formulas, [mentions_native/2]).
:- use_module(indigolog_conditions, [initial_value/3]).
:- use_module(notes, [note/2, noted/2, own/2]).

/** <module> IndiGolog's dialect

Its fluents and actions are those of the theory language under other names. Two things differ. Of
the causal laws for a fluent, the first whose condition holds gives the new value. And a fluent may
have no value, which is `no_value` here: then every atomic condition on it is false.

The result of sensing stands in a history as IndiGolog's own `e(Fluent, Value)`. It is a reading of
a fluent that has a `prior`, and sets any other.
*/

%!  indigolog_items(+Theory, +Own, -Items) is det.
%   Items are the items Own of the dialect, and the native clauses that they amount to.
indigolog_items(Theory, Own, Items) :-
    exclude(interprets, Own, Kept),
    findall(clause(Head, Body, Place, unchecked),
            (   nth1(N, Kept, clause(Written, Condition, Place, _)),
                native(Written, N, Condition, Head, Body)
            ;   added(Theory, Kept, Head, Body),
                Place = none
            ),
            Native),
    forall(( member(clause(fluent(F), _, _, _), Native), nonvar(F) ), note(Theory, fluent(F))),
    Optional = [prim_action/1, rel_fluent/1, proc/2, senses/2, 'own poss'/2, 'own initially'/2],
    append([directive(dynamic(Optional), none)|Kept], Native, Items).

interprets(clause(holds(_, _), _, _, _)).

native(Declaration, _, Body, fluent(F), Body) :-
    memberchk(Declaration, [prim_fluent(F), fun_fluent(F), rel_fluent(F)]).
native(prim_action(A), _, Body, action(A), Body).
native(prim_action(A), _, _, poss(A, false), true) :- nonvar(A).
native(exog_action(A), _, Body, action(A), Body).
native(exog_action(A), _, Body, poss(A, true), Body).
native('own poss'(A, Condition), _, Body, poss(A, '$holds'(Condition)), Body).
native(Law, N, Body, Head, Body) :-
    law(Law, A, F, Value, Condition),
    (   Head = define('$law'(A, F, N), Value-Condition)
    ;   Head = ssa(F, A, '$effect'(A, F))
    ).

law(causes_val(A, F, Value, Condition), A, F, Value, Condition).
law(causes_true(A, F, Condition), A, F, true, Condition).
law(causes_false(A, F, Condition), A, F, false, Condition).

% What the interpreter would have brought along.
added(Theory, Items, Head, Body) :-
    member(Action, [start_interrupts, stop_interrupts, set(F), unset(F), e(F, Value)]),
    \+ ( member(clause(prim_action(Own), _, _, _), Items), nonvar(Own), Own = Action ),
    note(Theory, built_in_action(Action)),
    (   Head = action(Action),
        (   atom(Action)
        ->  Body = true
        ;   Body = (nonvar(F), once(fluent(F)))
        )
    ;   Head-Body = poss(Action, true)-true
    ;   memberchk(Action-Value, [set(F)-true, unset(F)-false]),
        Head-Body = ssa(F, Action, Value)-true
    ;   Action = e(F, Value),
        (   Head-Body = ssa(F, Action, '$literal'(Value))-(\+ prior(F, _))
        ;   Head-Body = likelihood(Action, if(F = '$literal'(Value), 1, 0))-once(prior(F, _))
        )
    ).

:- multifile sitcalc_expand:extension/4, sitcalc_initial:start_hook/3, sitcalc_check:finding/3.

sitcalc_expand:extension(Expression, Scope, Kind, Term) :-
    Scope = scope(Theory, Use, _),
    noted(Theory, dialect(indigolog)),
    callable(Expression),
    meaning(Expression, Theory, Kind, Meaning),
    (   Use = lint(_)
    ->  Term = unknown
    ;   call(Meaning, Term)
    ).

meaning('$holds'(Condition), Theory, _, truth(Theory, Condition)) :- !.
meaning('$effect'(Action, F), Theory, _, effect(Theory, Action, F)) :- !.
meaning('$literal'(Value), _, _, literal(Value)) :- !.
meaning(Condition, Theory, formula, truth(Theory, Condition)) :-
    \+ ( declares(Theory, Meaning, Condition), memberchk(Meaning, [fluent, define]) ),
    (   \+ \+ clause(Theory:proc(Condition, _), _)
    ;   declares(Theory, predicate, Condition),
        \+ mentions_native(Theory, Condition)
    ),
    !.

literal('$term'(Labelled), Term) :- !, bare(Labelled, Term).
literal(Value, Term) :-
    (   holes(Value, _, [_-Open|_])
    ->  inspect([Open]),
        refuse(partly_hidden(Value))
    ;   Term = value(Value)
    ).

effect(Theory, Action, F, Term) :-
    findall(law(Tests, Law, Place),
            applies(Theory, define('$law'(Action, F, _), Law), Tests, Place),
            Laws),
    first_law(Laws, Theory, F, Term).

first_law([], _, F, fluent(F)).
first_law([law(Tests, Value-Condition, Place)|Laws], Theory, F, Term) :-
    first_law(Laws, Theory, F, Otherwise),
    at(Place, question(Theory, first(Value, Condition, '$term'(Otherwise)), Then)),
    decide([Tests-Then], Otherwise, Term).

sitcalc_initial:start_hook(Theory, F, axiom(value(Value), initially, Place)) :-
    noted(Theory, dialect(indigolog)),
    noted(Theory, fluent(F)),
    \+ noted(Theory, native(fluent(F, _), _)),
    once(axiom(Theory, fluent(F, _), _, Place)),
    at(Place, initial_value(Theory, F, Value)).

%!  value_after(+Theory, +Fluent, +History, -Value) is det.
%   The value as IndiGolog finds it, by going back through History, which has the last action first.
value_after(Theory, F, [], Value) :-
    initial_value(Theory, F, Value).
value_after(Theory, F, [Action|History], Value) :-
    (   law(Law, Action, F, New, Condition),
        declares(Theory, predicate, Law),
        Theory:Law,
        condition_goal(Theory, Condition, history(History), Goal),
        Theory:Goal
    ->  Value = New
    ;   value_after(Theory, F, History, Value)
    ).

% `check` tries each law and precondition on an instance.
sitcalc_check:finding(Theory, "thorough", warning(Place, is_run(What))) :-
    noted(Theory, dialect(indigolog)),
    (   axiom(Theory, poss(Action, '$holds'(Condition)), Body, Place),
        What = "this precondition"
    ;   axiom(Theory, define('$law'(Action, F, _), _-Condition), Body, Place),
        What = "this causal law"
    ),
    catch(once(( Theory:(action(Action), ignore(fluent(F)), Body),
                 term_variables(Action, Open),
                 maplist(=(1), Open),
                 truth(Theory, Condition, Term)
               )),
          error(_, _),
          fail),
    sub_term(call(_, _), Term).
