:- module(sitcalc_calls,
          [ map_calls/3,                % :Map, +Body, -Mapped
            called/2,                   % +Body, -Goal
            reachable/3                 % :Next, +Roots, -Nodes
          ]).
:- use_module(library(apply), [maplist/4]).
:- use_module(library(lists), [append/3, member/2]).

/** <module> What the clauses of a dialect call
*/

:- meta_predicate map_calls(2, +, -), reachable(2, +, -).

% The arguments that are goals are marked with 0.
calls((0, 0)).
calls((0 ; 0)).
calls((0 -> 0)).
calls((0 *-> 0)).
calls(\+ 0).
calls(not(0)).
calls(once(0)).
calls(ignore(0)).
calls(call(0)).
calls(? ^ 0).
calls(forall(0, 0)).
calls(findall(?, 0, ?)).
calls(bagof(?, 0, ?)).
calls(setof(?, 0, ?)).
calls(aggregate_all(?, 0, ?)).
calls(catch(0, ?, 0)).

marks(Goal, Marks) :-
    compound(Goal),
    compound_name_arity(Goal, Name, Arity),
    compound_name_arity(Pattern, Name, Arity),
    calls(Pattern),
    Pattern =.. [_|Marks].

%!  map_calls(:Map, +Body, -Mapped) is det.
%   Map each goal of Body, also within findall/3 and its like.
%   `not` becomes `\+`, which Prolog compiles in line.
map_calls(Map, Body, Mapped) :-
    (   marks(Body, Marks)
    ->  Body =.. [Name|Parts],
        maplist(map_part(Map), Marks, Parts, MappedParts),
        (   Name == not
        ->  Mapped =.. [\+|MappedParts]
        ;   Mapped =.. [Name|MappedParts]
        )
    ;   nonvar(Body),
        call(Map, Body, Goal)
    ->  Mapped = Goal
    ;   Mapped = Body
    ).

map_part(Map, 0, Part, Mapped) :- !, map_calls(Map, Part, Mapped).
map_part(_, ?, Part, Part).

%!  called(+Body, -Goal) is nondet.
%   Goal may be a variable. A closure, as in maplist/2, counts with all its arguments.
called(Body, Goal) :-
    (   marks(Body, Marks)
    ->  marked(Marks, 1, N),
        arg(N, Body, Part),
        called(Part, Goal)
    ;   Goal = Body
    ;   closure(Body, Goal)
    ).

marked([Mark|Marks], First, N) :-
    (   Mark == 0,
        N = First
    ;   Next is First + 1,
        marked(Marks, Next, N)
    ).

closure(Body, Goal) :-
    compound(Body),
    Body =.. [Name, Closure|Others],
    (   memberchk(Name, [include, exclude, partition])
    ->  Extra = [_]
    ;   memberchk(Name, [call, maplist, foldl]),
        findall(_, member(_, Others), Extra)
    ),
    (   callable(Closure)
    ->  Closure =.. Parts,
        append(Parts, Extra, Whole),
        Goal =.. Whole
    ;   true
    ).

%!  reachable(:Next, +Roots, -Nodes) is det.
%   The ground Roots, and all that call(Next, Node, Another) leads to from them.
reachable(Next, Roots, Nodes) :-
    reached(Roots, Next, [], Nodes).

reached([], _, Seen, Nodes) :-
    sort(Seen, Nodes).
reached([Node|Others], Next, Seen, Nodes) :-
    (   memberchk(Node, Seen)
    ->  reached(Others, Next, Seen, Nodes)
    ;   findall(Another, call(Next, Node, Another), Open, Others),
        reached(Open, Next, [Node|Seen], Nodes)
    ).
