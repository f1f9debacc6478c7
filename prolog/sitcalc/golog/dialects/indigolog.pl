:- module(sitcalc_indigolog,
          [ indigolog_items/3           % +Theory, +Own, -Items
          ]).
:- use_module(library(apply), [exclude/3, maplist/2]).
:- use_module(library(lists), [append/2, member/2, nth1/3]).
:- use_module(library(occurs), [sub_term/2]).
:- use_module('../../language/match', [applies/4, holes/3, inspect/1, is_open/1, bare/2]).
:- use_module('../../language/decisions', [decide/3]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../theory/theory', [axiom/4, declare/3, declares/3]).
:- use_module('../syntax', [connective/2]).
:- use_module(conditions, [question/3, job/3, truth/3]).
:- use_module(environment, []).
:- use_module(formulas, [mentions_native/2]).
:- use_module(indigolog_conditions, [initial_value/3, has_two_values/2]).
:- use_module(indigolog_values, [is_about_history/2]).
:- use_module(notes, [note/2, noted/2]).

/** <module> IndiGolog's dialect

Its fluents and actions are those of the theory language under other names. Two things differ. Of
the causal laws for a fluent, the first whose condition holds gives the new value. And a fluent may
have no value, which is `no_value` here: then every atomic condition on it is false.

The result of sensing stands in a history as IndiGolog's own `e(Fluent, Value)` or
`e(Action, Result)`. It is a reading of a fluent that has a `prior`, and sets any other.
*/

%!  indigolog_items(+Theory, +Own, -Items) is det.
%   Items are the items Own of the dialect, and the native clauses that they amount to.
indigolog_items(Theory, Own, Items) :-
    exclude(interprets, Own, Kept),
    note_interpreter(Theory, Kept),
    forall(built_in_action(Kept, Action), note(Theory, built_in_action(Action))),
    findall(law(Law, Body, Place), ordered_law(Theory, Kept, Law, Body, Place), Laws),
    findall(clause(Head, Body, Place, unchecked),
            (   member(clause(Written, Condition, Place, _), Kept),
                native(Written, Condition, Head, Body)
            ;   added(Theory, Kept, Head, Body),
                Place = none
            ;   nth1(N, Laws, law(Law, Body, Place)),
                effect_clause(Law, N, Head)
            ),
            Native),
    forall(( member(clause(fluent(F), _, _, _), Native), nonvar(F) ), note(Theory, fluent(F))),
    ( noted(Theory, native(_, _)) -> true ; declare(Theory, option, one_world) ),
    Optional = [ prim_action/1, exog_action/1, rel_fluent/1, fun_fluent/1, senses/2, senses/5,
                 forget/2, 'own poss'/2, 'own initially'/2, '$law'/4
               ],
    append([[directive(dynamic(Optional), none)], Kept, Native], Items).

interprets(clause(holds(_, _), _, _, _)).

note_interpreter(Theory, Items) :-
    (   member(Head, [ fun_fluent(_), rel_fluent(_), causes_true(_, _, _), causes_false(_, _, _),
                       senses(_, _, _, _, _), forget(_, _)
                     ]),
        memberchk(clause(Head, _, _, _), Items)
    ->  note(Theory, interpreter(current))
    ;   note(Theory, interpreter(plain)),
        forall(( member(Hook, [exog_occurs(_), execute(_, _)]),
                 memberchk(clause(Hook, _, Place, _), Items),
                 functor(Hook, Name, Arity)
               ),
               note(Theory, environment(Name/Arity, Place)))
    ).

built_in_action(Items, Action) :-
    member(Action, [start_interrupts, stop_interrupts, set(_), unset(_), e(_, _)]),
    \+ ( member(clause(prim_action(Own), _, _, _), Items), nonvar(Own), Own = Action ).

native(Declaration, Body, fluent(F), Body) :-
    memberchk(Declaration, [rel_fluent(F), fun_fluent(F), prim_fluent(F)]).
native(prim_action(A), Body, action(A), Body).
native(prim_action(A), _, poss(A, false), true) :- nonvar(A).
native(exog_action(A), Body, action(A), Body).
native(exog_action(A), Body, poss(A, true), Body).
native('own poss'(A, Condition), Body, poss(A, '$holds'(Condition)), Body).

effect_clause(Law, _, Law).
effect_clause('$law'(A, F, Value, Condition), N, Head) :-
    (   Head = define('$law'(A, F, N), Value-Condition)
    ;   Head = ssa(F, A, '$effect'(A, F))
    ).

% The laws in the order in which the interpreter tries them, with the Body of each clause.
ordered_law(Theory, Items, '$law'(A, F, Value, Condition), Body, Place) :-
    law(Written, A, F, Value, Condition, Guard),
    member(clause(Written, Own, Place, _), Items),
    ( Guard == true -> Body = Own ; Body = (Own, Guard) ),
    \+ ( Written = senses(_, _), \+ noted(Theory, built_in_action(A)) ).

law(Unread, A, F, _, '$unread'(Name/Arity), true) :-
    member(Unread, [ causes(A, F, _, _), causes_tt(A, F, _), causes_ff(A, F, _),
                     settles(A, _, F, _, _), rejects(A, _, F, _, _)
                   ]),
    functor(Unread, Name, Arity).
law(senses(A, F), e(A, Value), F, Value, true, \+ prior(F, _)).
law(senses(A, _, F, _, _), e(A, _), F, _, '$unread'(senses/5), once(prior(F, _))).
law(senses(A, Result, F, Value, P), e(A, Result), F, Value, P, true).
law(causes_true(A, F, P), A, F, true, P, true).
law(causes_val(A, F, Value, P), A, F, Value, P, (Value == true, \+ \+ rel_fluent(F))).
law(causes_false(A, F, P), A, F, false, P, true).
law(causes_val(A, F, Value, P), A, F, Value, P, true).
law(forget(A, F), A, F, no_value, true, true).

% What the interpreter would have brought along.
added(Theory, _, Head, Body) :-
    noted(Theory, built_in_action(Action)),
    brought(Action, Head, Body).
added(Theory, _, Head, true) :-
    \+ noted(Theory, native(_, _)),
    member(Head, [fluent('$history'), ssa('$history', A, '$recorded'(A))]).
added(Theory, Items, Head, Body) :-
    member(Head-Body, [ ask_exog_occurs(_)-fail, ask_execute(_, _)-true,
                        domain(X, D)-(sitcalc_conditions:among(Theory, X, D)),
                        read(_)-(sitcalc_problems:refuse(reads_terminal))
                      ]),
    \+ memberchk(clause(Head, _, _, _), Items).
added(_, Items, prim_fluent(F), ( rel_fluent(F) ; fun_fluent(F) )) :-
    \+ memberchk(clause(prim_fluent(_), _, _, _), Items).

brought(Action, poss(Action, true), true).
brought(Action, action(Action), true) :- atom(Action).
brought(Action, Head, Body) :-
    member(Action-Value, [set(F)-true, unset(F)-false]),
    member(Head-Body, [ action(Action)-(nonvar(F), once(fluent(F))),
                        ssa(F, Action, Value)-true,
                        '$law'(Action, F, Value, true)-true
                      ]).
brought(e(F, _), action(e(F, _)), (nonvar(F), once(Source))) :-
    Source = ( fluent(F) ; senses(F, _) ; senses(F, _, _, _, _) ).
brought(e(F, Value), ssa(F, e(F, Value), '$literal'(Value)), \+ prior(F, _)).
brought(e(F, Value), '$law'(e(F, Value), F, Value, true), true).
brought(e(F, Value), likelihood(e(F, Value), if(Sensed = '$literal'(Value), 1, 0)), once(Body)) :-
    Body = ( ( Sensed = F ; senses(F, Sensed) ), prior(Sensed, _) ).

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
meaning('$recorded'(Action), Theory, _, job(Theory, recorded(Action))) :- !.
meaning('$literal'(Value), _, _, literal(Value)) :- !.
meaning(Condition, Theory, Kind, truth(Theory, Condition)) :-
    (   is_about_history(Theory, Condition)
    ;   Kind == formula,
        \+ connective(Condition, _),
        \+ mentions_native(Theory, Condition),
        \+ is_open(Condition),
        functor(Condition, Name, _),
        \+ memberchk(Name, [after, if, forall]),
        has_two_values(Theory, Condition)
    ),
    !.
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
first_law([law(Tests, Written-Condition, Place)|Laws], Theory, F, Term) :-
    ( Written == no_value, Theory:rel_fluent(F) -> Value = false ; Value = Written ),
    first_law(Laws, Theory, F, Otherwise),
    at(Place, question(Theory, first(Value, Condition, '$term'(Otherwise)), Then)),
    decide([Tests-Then], Otherwise, Term).

sitcalc_initial:start_hook(Theory, F, axiom(value(Value), initially, Place)) :-
    noted(Theory, dialect(indigolog)),
    noted(Theory, fluent(F)),
    \+ noted(Theory, native(fluent(F, _), _)),
    once(axiom(Theory, fluent(F, _), _, Place)),
    at(Place, initial_value(Theory, F, Value)).

% `check` tries each law and precondition on an instance.
sitcalc_check:finding(Theory, "thorough", warning(Place, is_run(What))) :-
    noted(Theory, dialect(indigolog)),
    (   axiom(Theory, poss(Action, '$holds'(Condition)), Body, Place),
        What = "this precondition"
    ;   axiom(Theory, define('$law'(Action, F, _), _-Condition), Body, Place),
        Condition \= '$unread'(_),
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
