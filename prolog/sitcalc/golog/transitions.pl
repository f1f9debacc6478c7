:- module(sitcalc_golog,
          [ situation/5,                % +Theory, +Solver, ?Running, +World, -S
            in_world/3,                 % +S, -Theory, -World
            with_world/3,               % +S, +World, -Later
            running/2,                  % +S, -Running
            move/4,                     % +When, +Program, +S, -Move
            obstacles/3,                % :Goal, +S, -Obstacles
            blocked/2                   % +S, +Obstacle
          ]).
:- use_module(library(apply), [foldl/4]).
:- use_module(library(lists), [append/3, member/2, reverse/2, select/3]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(constructs, [construct/3, prepare_constructs/1]).
:- use_module(styles, [style/2, convention/3]).
:- use_module(syntax, [bound/4, free_variables_of/2]).
:- autoload('dialects/conditions', [among/3]).

/** <module> Trans and Final

The transition semantics of De Giacomo, Lesperance and Levesque (2000), with IndiGolog's search. A
move is next(Rest, Later), and Later is the very same situation after a test. Reiter's `do` tries
stopping in the order in which it is written, as in `a # nil # b`, so Trans also gives the move
`done` at those places. styles.pl has all that depends on the dialect.

A situation is s(Context, Running, World), where Running counts the interrupts that were started.
Only the solver, a module, knows what a World is. It defines:

    holds(?Condition, +S)               nondet
    is_decided(+Condition, +S)          throws if Condition neither holds nor is known to be false
    action(?Written, +S, -Action, -World)    nondet; may leave the precondition to is_possible/1
    is_possible(+Later)                 the action that led there
    path(+Program, +S, -Path)           nondet; Program-S pairs up to a final one, or [] if untold
    is_branching(+S)                    the moves are for a policy
    marks(+Mark, +S, -World)            semidet; `nil` or branch_on(P) is a step for a policy
    called(+S)                          for each procedure call, so that it can end a recursion
*/

:- meta_predicate obstacles(0, +, -).

:- set_prolog_flag(optimise, true).

%!  situation(+Theory, +Solver, ?Running, +World, -S) is det.
situation(Theory, Solver, Running, World, s(Context, Running, World)) :-
    prepare_constructs(Theory),
    style(Theory, Style),
    Context = context(Theory, Style, Solver, unheeded),
    (   convention(Style, interrupt, scoped)
    ->  Running = 1
    ;   ignore(Running = 0)
    ).

%!  in_world(+S, -Theory, -World) is det.
%!  with_world(+S, +World, -Later) is det.
%!  running(+S, -Running) is det.
in_world(s(context(Theory, _, _, _), _, World), Theory, World).
with_world(s(Context, Running, _), World, s(Context, Running, World)).
running(s(_, Running, _), Running).

%!  move(+When, +Program, +S, -Move) is nondet.
%   The moves in the order of the dialect's interpreter. When is `offline` or `online`.
move(When, Program, S, Move) :-
    custom(S, When, Order),
    form(Program, S, E),
    in_order(Order, E, S, Move).

in_order(written, E, S, Move) :- trans(E, S, Move).
in_order(first, E, S, Move) :- ( Move = done, final(E, S) ; Move = next(_, _), trans(E, S, Move) ).
in_order(last, E, S, Move) :- ( Move = next(_, _), trans(E, S, Move) ; Move = done, final(E, S) ).

%!  final(+Construct, +S) is nondet.
final([], _).
final(nil, _).
final([E|Es], S) :- may_stop(E, S), may_stop(Es, S).
final(call(Name), S) :- body(Name, S, E), may_stop(E, S).
final(ndet(A, B), S) :- ( may_stop(A, S) ; may_stop(B, S) ).
final(wndet(A, B), S) :- may_stop(A, S), may_stop(B, S).
final(pi(Names, E), S) :- bound(Names, E, _, Instance), may_stop(Instance, S).
final(pi(Name, Domain, E), S) :-
    counted(pi_final, S, picked(Name, Domain, E, S, Instance)),
    may_stop(Instance, S).
final(for(Name, Domain, E), S) :-
    forall(picked(Name, Domain, E, S, Instance), may_stop(Instance, S)).
final(star(_), _).
final(star(_, _), _).
final(if(P, A, B), S) :- branch(if_final, P, S, A, B, E), may_stop(E, S).
final(while(P, E), S) :- ( is_false(P, S) ; custom(S, loop, may_stop), may_stop(E, S) ).
final(gexec(P, E), S) :- ( is_false(P, S) ; may_stop(E, S) ).
final(goal(Won, E, _, _), S) :- ( holds(Won, S) ; may_stop(E, S) ).
final(conc(A, B), S) :- may_stop(A, S), may_stop(B, S).
final(pconc(A, B), S) :- may_stop(A, S), may_stop(B, S).
final(iconc(_), _).
final(rrobin(Es), S) :- may_stop(Es, S).
final(search(E), S) :- may_stop(E, S).
final(search(E, _), S) :- custom(S, message, ignored), may_stop(E, S).
final(on_path(E, _), S) :- may_stop(E, S).
final(interrupt(Names, P, E), S) :-
    (   running(S, 0)
    ;   custom(S, loop, may_stop),
        final(pi(Names, if(P, E, '$rest'(blocked))), S)
    ).
final(prioritized_interrupts(Es), S) :-
    custom(S, interrupt, scoped),
    by_priority(Es, '$rest'(nothing), All),
    final(until_blocked(All), S).
final(until_blocked(E), S) :-
    \+ possible_step(E, S, _, _),
    S = s(Context, _, World),
    may_stop(E, s(Context, 0, World)).
final(nothing, _).

%!  trans(+Construct, +S, ?Move) is nondet.
trans([E|Es], S, Move) :-
    (   Es == []
    ->  moves(E, S, Move)
    ;   Move == done
    ->  moves(E, S, done),
        moves(Es, S, done)
    ;   move(sequence, E, S, First),
        followed_by(First, Es, S, Move)
    ).
trans(action(Written), S, next([], Later)) :-
    (   counted(action, S, action(Written, S, Later))
    *-> true
    ;   blocked(S, action(Written))
    ).
trans(nil, S, Move) :- ( marked(nil, S, Later) -> Move = next([], Later) ; Move = done ).
trans(branch_on(P), S, next([], Later)) :- marked(branch_on(P), S, Later).
trans(undefined(Name), S, _) :- blocked(S, action(Name)).
trans(call(Name), S, Move) :-
    (   body(Name, S, E),
        moves(E, S, Move)
    ;   trans_if_action(Name, S, Move)
    ).
trans(?(P), S, next([], S)) :-
    (   counted(test, S, holds(P, S))
    *-> true
    ;   blocked(S, test(P))
    ).
trans(ndet(A, B), S, Move) :- ( moves(A, S, Move) ; moves(B, S, Move) ).
trans(wndet(A, B), S, next(Rest, Later)) :-
    ( prior_step(A, S, Rest, Later) *-> true ; step(B, S, Rest, Later) ).
trans(pi(Names, E), S, Move) :- bound(Names, E, _, Instance), moves(Instance, S, Move).
trans(pi(Name, Domain, E), S, Move) :-
    picked(Name, Domain, E, S, Instance),
    moves(Instance, S, Move).
trans(for(Name, Domain, E), S, Move) :-
    in_world(S, Theory, _),
    findall(Value, among(Theory, Value, Domain), [First|Others]),
    bound(Name, E, [First], Instance),
    then(Instance, for(Name, Others, E), S, Move).
trans(star(E), S, done) :- final(star(E), S).
trans(star(E), S, next(Rest, Later)) :- custom(S, star, leaves), step(E, S, Rest, Later).
trans(star(E), S, Move) :- then(E, star(E), S, Move).
trans(star(E, N), S, done) :- final(star(E, N), S).
trans(star(E, N), S, next(Rest, Later)) :- N =:= 1, step(E, S, Rest, Later).
trans(star(E, N), S, Move) :- N > 1, M is N - 1, then(E, star(E, M), S, Move).
trans(if(P, A, B), S, Move) :- branch(if, P, S, A, B, E), moves(E, S, Move).
trans(while(P, E), S, Move) :-
    branch(while, P, S, round, over, Which),
    loop(Which, while(P, E), S, Move).
trans(gexec(P, E), S, next(gexec(P, Rest), Later)) :- holds(P, S), step(E, S, Rest, Later).
trans(goal(Won, E, Lost, Recovery), S, next(Rest, Later)) :-
    is_false(Won, S),
    (   is_false(Lost, S)
    ->  step(E, S, Inner, Later),
        Rest = goal(Won, Inner, Lost, Recovery)
    ;   holds(Lost, S),
        step(Recovery, S, Rest, Later)
    ).
trans(conc(A, B), S, done) :- final(conc(A, B), S).
trans(conc(A, B), S, next(conc(Rest, B), Later)) :- step(A, S, Rest, Later).
trans(conc(A, B), S, next(conc(A, Rest), Later)) :- step(B, S, Rest, Later).
trans(pconc(A, B), S, done) :- final(pconc(A, B), S).
trans(pconc(A, B), S, next(Both, Later)) :-
    (   prior_step(A, S, Rest, Later)
    *-> Both = pconc(Rest, B)
    ;   step(B, S, Rest, Later),
        (   same_term(S, Later),
            custom(S, pconc, goes_on)
        ->  Both = '$rest'(unfinished(pconc(A, Rest)))
        ;   Both = pconc(A, Rest)
        )
    ).
trans(unfinished(E), S, next(Rest, Later)) :- step(E, S, Rest, Later).
trans(iconc(E), S, done) :- final(iconc(E), S).
trans(iconc(E), S, next(conc(Rest, iconc(E)), Later)) :- step(E, S, Rest, Later).
trans(rrobin(Es), S, next(rrobin(Turned), Later)) :-
    select(E, Es, Others),
    step(E, S, Rest, Later),
    append(Others, [Rest], Turned).
trans(search(E), S, Move) :- moves(E, S, First), searched(First, Move).
trans(search(E, _), S, Move) :-
    ( custom(S, message, commits) -> once(trans(search(E), S, Move)) ; trans(search(E), S, Move) ).
trans(on_path(E, Path), S, Move) :-
    (   Path = [_-Expected, Rest-Later|Others],
        same_term(S, Expected)
    ->  Move = next('$rest'(on_path(Rest, [Rest-Later|Others])), Later)
    ;   trans(search(E), S, Move)
    ).
trans(interrupt(Names, P, E), S, Move) :-
    \+ running(S, 0),
    then(pi(Names, if(P, E, '$rest'(blocked))), interrupt(Names, P, E), S, Move).
trans(prioritized_interrupts(Es), S, Move) :-
    (   custom(S, interrupt, scoped)
    ->  by_priority(Es, '$rest'(nothing), All),
        trans(until_blocked(All), S, Move)
    ;   by_priority(Es, stop_interrupts, All),
        then(start_interrupts, All, S, Move)
    ).
trans(until_blocked(E), S, next('$rest'(until_blocked(Rest)), Later)) :-
    possible_step(E, S, Rest, Later).
trans(E, S, done) :- stops_last(E), final(E, S).

% The constructs whose own clauses do not say where `done` stands among their moves.
stops_last([]).
stops_last(wndet(_, _)).
stops_last(for(_, _, _)).
stops_last(gexec(_, _)).
stops_last(goal(_, _, _, _)).
stops_last(rrobin(_)).
stops_last(until_blocked(_)).

% Trans and Final of a program as it is written.

form(Program, s(context(Theory, _, _, _), _, _), E) :- construct(Theory, Program, E).

may_stop(Program, S) :- form(Program, S, E), final(E, S).
moves(Program, S, Move) :- form(Program, S, E), trans(E, S, Move).
step(Program, S, Rest, Later) :- form(Program, S, E), trans(E, S, next(Rest, Later)).

possible_step(Program, S, Rest, Later) :-
    step(Program, S, Rest, Later),
    solver(S, Solver),
    Solver:is_possible(Later).

prior_step(Program, S, Rest, Later) :-
    solver(S, Solver),
    (   Solver:is_branching(S)
    ->  counted(priority, S, possible_step(Program, S, Rest, Later))
    ;   once(possible_step(Program, S, Rest, Later))
    ).

then(Program, Next, S, next(Rest, Later)) :-
    step(Program, S, Inner, Later),
    sequence(Inner, [Next], Rest).

followed_by(done, Es, S, Move) :- moves(Es, S, Move).
followed_by(next(Inner, Later), Es, _, next(Rest, Later)) :- sequence(Inner, Es, Rest).

% A loop must leave no trace, or the program would grow with its run.
sequence(First, Others, Rest) :-
    (   First == []
    ->  Rest = Others
    ;   Rest = [First|Others]
    ).

% In Reiter's `while` a round that does nothing is a step, so that the loop is seen to be endless.
loop(over, _, _, done).
loop(round, while(P, E), S, Move) :-
    (   custom(S, loop, may_stop)
    ->  then(E, while(P, E), S, Move)
    ;   Move = next(Rest, Later),
        moves(E, S, First),
        (   First = next(Inner, Later)
        ->  sequence(Inner, [while(P, E)], Rest)
        ;   Rest-Later = while(P, E)-S
        )
    ).

searched(done, done).
searched(next(Rest, Later), next('$rest'(on_path(Rest, Path)), Later)) :-
    solver(Later, Solver),
    Solver:path(Rest, Later, Path).

by_priority(Es, Last, All) :-
    reverse(Es, Lowest),
    foldl(above, Lowest, Last, All).

above(E, Lower, pconc(E, Lower)).

body(Name, S, E) :-
    S = s(context(Theory, _, Solver, _), _, _),
    Solver:called(S),
    counted(procedure, S, Theory:proc(Name, E)).

trans_if_action(Name, S, Move) :-
    in_world(S, Theory, _),
    declares(Theory, action, Name),
    \+ ( custom(S, procedure, one), Theory:proc(Name, _) ),
    trans(action(Name), S, Move).

picked(Name, Domain, E, S, Instance) :-
    in_world(S, Theory, _),
    bound(Name, E, [Value], Instance),
    among(Theory, Value, Domain).

action(Written, S, s(Context, Now, World)) :-
    S = s(Context, Before, _),
    solver(S, Solver),
    Solver:action(Written, S, Action, World),
    (   atom(Action),
        custom(S, interrupt, How),
        switch(Action, How, Before, Switched)
    ->  Switched >= 0,
        Now = Switched
    ;   Now = Before
    ).

marked(Mark, S, Later) :-
    solver(S, Solver),
    Solver:marks(Mark, S, World),
    (   in_world(S, _, Before),
        same_term(Before, World)
    ->  Later = S
    ;   with_world(S, World, Later)
    ).

switch(start_interrupts, switched, _, 1).
switch(start_interrupts, counted, Before, Now) :- Now is Before + 1.
switch(stop_interrupts, switched, _, 0).
switch(stop_interrupts, counted, Before, Now) :- Now is Before - 1.

% Conditions

holds(P, S) :- solver(S, Solver), Solver:holds(P, S).

is_false(P, S) :- \+ holds(P, S), solver(S, Solver), Solver:is_decided(P, S).

branch(Topic, P, S, Then, Else, Which) :-
    (   custom(S, Topic, both),
        \+ ground(P),
        free_variables_of(P, [_|_])
    ->  (   holds(P, S),
            Which = Then
        ;   ignore(is_false(P, S)),
            holds(-P, S),
            Which = Else
        )
    ;   counted(Topic, S, holds(P, S))
    *-> Which = Then
    ;   solver(S, Solver),
        Solver:is_decided(P, S),
        Which = Else
    ).

counted(Topic, S, Goal) :- ( custom(S, Topic, one) -> once(Goal) ; call(Goal) ).

custom(s(context(_, Style, _, _), _, _), Topic, Convention) :- convention(Style, Topic, Convention).

solver(s(context(_, _, Solver, _), _, _), Solver).

%!  obstacles(:Goal, +S, -Obstacles) is det.
%   Run Goal once. Obstacles are the test(Condition), action(Action) and unknown(Term) that
%   stopped a move in it.
obstacles(Goal, s(Context, _, _), Obstacles) :-
    nb_setarg(4, Context, []),
    ignore(Goal),
    arg(4, Context, Latest),
    nb_setarg(4, Context, unheeded),
    reverse(Latest, Obstacles).

%!  blocked(+S, +Obstacle) is failure.
%   Note Obstacle for obstacles/3.
blocked(s(Context, _, _), Obstacle) :-
    arg(4, Context, Earlier),
    is_list(Earlier),
    \+ ( member(Other, Earlier), Other =@= Obstacle ),
    copy_term(Obstacle, Copy, _),
    nb_setarg(4, Context, [Copy|Earlier]),
    fail.
