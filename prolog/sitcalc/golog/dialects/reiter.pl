:- module(sitcalc_reiter,
          [ reiter_items/3              % +Theory, +Own, -Items
          ]).
:- use_module(library(apply), [convlist/3, maplist/3]).
:- use_module(library(lists), [append/2, append/3, member/2, nth1/4]).
:- use_module('../../language/match', [subterm/3]).
:- use_module('../syntax', [connective/2]).
:- use_module('../../theory/theory', [declare/3]).
:- use_module(calls, [map_calls/3, called/2]).
:- use_module(notes, [note/2, noted/2]).
:- use_module(sgolog, [with_assumptions/2]).
:- use_module(dtgolog, [is_dtgolog/1, with_choices/2]).
:- use_module(past, [with_past/3, before/4, is_later/2]).
:- use_module(reiter_rules, []).
:- use_module(relations, [general_atom/2]).

/** <module> Reiter's dialect: finding the fluents and actions among plain Prolog clauses

Each predicate with a situation argument is noted as

    relation(Atom, Situation, Goal, Kind, Place)

where Atom is Goal without that argument. Kind is `stored` if a clause speaks of `do(A, S)` or of an
initial situation, and `derived` if all of them pass the situation on. The clauses stay as they
are, after one that answers for a stored relation in a state that stands for a whole situation.
*/

%!  reiter_items(+Theory, +Own, -Items) is det.
%   Items are the items Own of the dialect, and the native clauses that declare what they are about.
reiter_items(Theory, Written, Items) :-
    (   is_dtgolog(Written)
    ->  note(Theory, interpreter(dtgolog)),
        with_choices(Written, Own)
    ;   note(Theory, interpreter(reiter)),
        with_assumptions(Written, Own)
    ),
    note_constructor(Theory, Own),
    convlist(without_holds(Theory, Own), Own, Unwrapped),
    with_past(Theory, Unwrapped, Plain),
    maplist(compiled, Plain, Clauses),
    note_stored(Theory, Clauses),
    note_derived(Theory, Clauses),
    forall(function(Theory, Function), note(Theory, Function)),
    forall(functor_in(Clauses, Functor), note(Theory, mentions(Functor))),
    (   member(Doubt, [native(_, _), mentions(choice/2), start(init)]),
        noted(Theory, Doubt)
    ->  true
    ;   declare(Theory, option, one_world)
    ),
    findall(clause(Head, Body, Place, unchecked), added(Theory, Clauses, Head, Body, Place), Added),
    findall(Problem, problem(Theory, Problem), Problems),
    Optional = ['own poss'/2, choice/2, restoreSitArg/3, '$listed'/4, '$situation'/2, '$answers'/2],
    append([[directive(dynamic(Optional), none)|Added], Clauses, Problems], Items).

% Prolog compiles `\+ A = B` in line, but calls `A \= B`, and frame axioms are full of it.
compiled(Item, Compiled) :-
    (   Item = clause(Head, Body, Place, Names)
    ->  map_calls(in_line, Body, Quick),
        Compiled = clause(Head, Quick, Place, Names)
    ;   Compiled = Item
    ).

in_line(A \= B, \+ A = B).

note_constructor(Theory, Items) :-
    (   member(Later, [do(Action, Before), result(Action, Before)]),
        head_argument(Items, _, _, Argument),
        subsumes_term(Later, Argument)
    ->  true
    ;   Later = do(Action, Before)
    ),
    note(Theory, after(Action, Before, Later)).

head_argument(Items, Head, N, Argument) :-
    member(clause(Head, _, _, _), Items),
    compound(Head),
    arg(N, Head, Argument).

% `holds(on(X), S)` becomes a predicate of its own, unless some axiom is about all fluents at once.

without_holds(Theory, Items, clause(Head, Body, Place, Names), Clause) :-
    !,
    Clause = clause(New, NewBody, Place, Names),
    \+ interprets_conditions(Theory, Head),
    map_calls(unwrapped(Theory, Items), Body, Unwrapped),
    (   Head = restoreSitArg(Atom, S, Goal)
    ->  map_calls(own_goal, Goal, Own),
        New-NewBody = restoreSitArg(Atom, S, Own)-Unwrapped
    ;   Head = restore_situation(Atom, S, Goal)
    ->  New-NewBody = restoreSitArg(Atom, S, Goal)-Unwrapped
    ;   map_calls(unwrapped(Theory, Items), Head, New),
        NewBody = Unwrapped
    ).
without_holds(_, _, Item, Item).

own_goal(poss(A, S), 'own poss'(A, S)).

interprets_conditions(Theory, holds(Condition, S)) :-
    (   var(Condition)
    ->  \+ is_later(Theory, S),
        S \== s0
    ;   connective(Condition, _)
    ).

unwrapped(Theory, Items, holds(Atom, S), Goal) :-
    \+ connective(Atom, _),
    (   member(clause(holds(Any, Situation), _, _, _), Items),
        var(Any),
        \+ interprets_conditions(Theory, holds(Any, Situation))
    ->  Goal = 'holds holds'(Atom, S)
    ;   callable(Atom),
        functor(Atom, Name, Arity),
        once(( member(clause(holds(Other, _), _, _, _), Items),
               nonvar(Other),
               functor(Other, Name, Arity)
             )),
        Atom =.. [Name|Arguments],
        atom_concat('holds ', Name, Wrapped),
        append(Arguments, [S], All),
        Goal =.. [Wrapped|All]
    ).

note_stored(Theory, Items) :-
    forall(( member(clause(Head, Body, Place, _), Items),
             compound(Head),
             Head \= 'own poss'(_, _),
             arg(N, Head, S),
             before(Theory, S, Body, Before),
             \+ ( arg(_, Head, Other), Other == Before )
           ),
           note_stored(Theory, Head, N, Place)),
    note_initial(Theory, Items),
    forall(( member(clause(Head, _, Place, _), Items),
             compound(Head),
             \+ memberchk(Head, ['own poss'(_, _), init(_), initProb(_, _)]),
             arg(N, Head, S),
             atom(S),
             noted(Theory, initial(S))
           ),
           note_stored(Theory, Head, N, Place)).

note_stored(Theory, Head, N, Place) :-
    (   functor(Head, Name, Arity),
        noted(Theory, looks_back(Name/Arity))
    ->  note_relation(Theory, Head, N, derived, Place)
    ;   note_relation(Theory, Head, N, stored, Place)
    ).

% The initial situations are the constants that stand where a stored relation has its situation.
note_initial(Theory, Items) :-
    findall(S,
            ( member(clause(Head, _, _, _), Items),
              noted(Theory, relation(_, S, Head, _, _)),
              Head \= whole_situation(_, _),
              atomic(S)
            ),
            Found),
    sort([s0|Found], Names),
    forall(member(Name, Names), note(Theory, initial(Name))),
    (   memberchk(clause(init(_), _, _, _), Items),
        Names \== [s0]
    ->  note(Theory, start(init))
    ;   sort(Found, [Only])
    ->  note(Theory, start(at(Only)))
    ;   note(Theory, start(at(s0)))
    ).

note_relation(Theory, Head, N, Kind, Place) :-
    functor(Head, Name, Arity),
    functor(Goal, Name, Arity),
    (   noted(Theory, relation(_, _, Goal, _, _))
    ->  true
    ;   Goal =.. [Name|All],
        nth1(N, All, S, Arguments),
        once(( member(Prefix, ['holds ', 'own ', '']), atom_concat(Prefix, Plain, Name) )),
        Atom =.. [Plain|Arguments],
        note(Theory, relation(Atom, S, Goal, Kind, Place))
    ).

note_derived(Theory, Items) :-
    (   member(clause(Head, Body, Place, _), Items),
        compound(Head),
        \+ noted(Theory, relation(_, _, Head, _, _)),
        situation_position(Theory, Head, Body, N)
    ->  note_relation(Theory, Head, N, derived, Place),
        note_derived(Theory, Items)
    ;   true
    ).

situation_position(_, 'own poss'(_, _), _, 2).
situation_position(_, prob0(_, _, _), _, 2).
situation_position(_, prob0(_, _, _, _), _, 3).
situation_position(Theory, Head, _, N) :-
    noted(Theory, interpreter(dtgolog)),
    memberchk(Head-N, [reward(_, _)-2, prob(_, _, _)-3, nondetActions(_, _, _)-2]).
situation_position(_, Head, _, Arity) :-
    functor(Head, Name, Arity),
    sub_atom(Name, 0, _, _, 'holds ').
situation_position(Theory, Head, Body, N) :-
    called(Body, Goal),
    nonvar(Goal),
    ( Goal = holds(_, Situation) ; noted(Theory, relation(_, Situation, Goal, _, _)) ),
    subterm(Situation, _, S),
    var(S),
    ( S == Situation ; noted(Theory, after(_, Before, Situation)), S == Before ),
    arg(N, Head, Argument),
    Argument == S.

% Without its last argument, a relation may be used as the function that it stands for.
function(Theory, function(Function, Value, Atom)) :-
    noted(Theory, relation(Atom, _, _, _, _)),
    Atom \= poss(_),
    Atom =.. [Name|All],
    append(Arguments, [Value], All),
    Function =.. [Name|Arguments].

functor_in(Items, Name/Arity) :-
    findall(Name/Arity,
            ( member(clause(Head, Body, _, _), Items),
              subterm(Head-Body, _, Part),
              callable(Part),
              functor(Part, Name, Arity)
            ),
            All),
    sort(All, Distinct),
    member(Name/Arity, Distinct).

% The clauses that the translation adds.
added(Theory, _, Goal, (attvar(S), !, sitcalc_relations:is_stored(Theory, F, Atom, S)), Place) :-
    noted(Theory, relation(Atom, S, Goal, stored, Place)),
    general_atom(F, Atom).
added(_, _, read(_), sitcalc_problems:refuse(reads_terminal), none).
added(Theory, _, holds(Condition, S), sitcalc_conditions:holds(Theory, Condition, S), none).
added(Theory, _, fluent(F), true, Place) :-
    noted(Theory, relation(Atom, _, _, stored, Place)),
    general_atom(Whole, Atom),
    note(Theory, fluent(Atom)),
    member(F, [Atom, Whole]).
added(Theory, _, fluent(Function), true, Place) :-
    member(Head, [prior(Function, _), initially(Function, _)]),
    noted(Theory, native(Head, Place)),
    noted(Theory, function(Function, _, Atom)),
    \+ noted(Theory, relation(Function, _, _, _, _)),
    noted(Theory, relation(Atom, _, _, stored, _)).
added(Theory, Items, fluent(initial_situation, init), true, Place) :-
    noted(Theory, start(init)),
    memberchk(clause(init(_), _, Place, _), Items).
added(Theory, Items, prior(initial_situation, categorical(Pairs)), Body, Place) :-
    noted(Theory, start(init)),
    memberchk(clause(initProb(_, _), _, Place, _), Items),
    Body = findall(::(P, S), (init(S), once(initProb(S, P))), Pairs).
added(_, Items, Head, Body, Place) :-
    declared_action(Items, Action, Declared, Where),
    (   Head-Body-Place = action(Action)-Declared-Where
    ;   Head-Body = poss(Action, '$poss'(Action))-true,
        (   member(clause('own poss'(Other, _), _, Place, _), Items),
            \+ Other \= Action
        ->  true
        ;   Place = Where
        )
    ).

% An action that only poss/2 knows of is exogenous or an outcome, and a history may hold it.
declared_action(Items, Action, Body, Place) :-
    member(clause(Head, Written, Place, _), Items),
    (   declaration(Head, Action)
    ->  Body = Written
    ;   Head = choice(Action, _)
    ->  Body = once(choice(Action, _))
    ;   Head = 'own poss'(Possible, _),
        Body = true,
        (   var(Possible)
        ->  Action = [_|_]
        ;   functor(Possible, Name, Arity),
            functor(Action, Name, Arity),
            \+ ( member(clause(Other, _, _, _), Items),
                 ( declaration(Other, Declared) ; Other = choice(Declared, _) ),
                 nonvar(Declared),
                 Declared = Action
               )
        )
    ).

declaration(primitive_action(A), A).
declaration(prim_action(A), A).
declaration(exog_action(A), A).

problem(Theory, sitcalc(Place, ssa_for_relation(Name))) :-
    noted(Theory, native(ssa(F, _, _), Place)),
    nonvar(F),
    once(( noted(Theory, relation(F, _, _, _, _)) ; noted(Theory, function(F, _, _)) )),
    functor(F, Name, _).
