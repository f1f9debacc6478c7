:- module(sitcalc_theory,
          [ new_theory/1,               % -Theory
            free_theory/1,              % +Theory
            axiom_head/1,               % ?Head
            stored_head/1,              % ?Head
            add_axiom/4,                % +Theory, +Head, +Body, +Place
            add_row/3,                  % +Theory, +Definition, +Place
            axiom/4,                    % +Theory, ?Head, -Body, -Place
            axiom/5,                    % +Theory, ?Head, -Body, -OnCut, -Place
            has_axioms/2,               % +Theory, +Head
            declare/3,                  % +Theory, +Kind, +Head
            declares/3,                 % +Theory, ?Kind, +Head
            declared_name/4,            % +Theory, ?Kind, ?Name, ?Arity
            map_goals/3,                % :Map, +Body, -Mapped
            body_goal/2,                % +Body, -Goal
            conjuncts/2,                % +Body, -Goals
            control/1                   % ?Construct
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(problems, [is_interrupt/1]).
:- use_module(syntax, [declare_operators/1]).

/** <module> The store of one theory

A theory is a temporary module based on `system`, so that it shares nothing with any other. Beside
the user's predicates it holds each axiom with its body unrun, since a body may only be run once we
know that it looks at nothing but known values.
*/

:- meta_predicate map_goals(2, +, -).

stored(fluent(F, Domain), Rest, '$fluent'(F, Domain, Rest)).
stored(action(A), Rest, '$action'(A, Rest)).
stored(initially(F, E), Rest, '$initially'(F, E, Rest)).
stored(prior(F, E), Rest, '$prior'(F, E, Rest)).
stored(weight(E), Rest, '$weight'(E, Rest)).
stored(poss(A, E), Rest, '$poss'(A, E, Rest)).
stored(ssa(F, A, E), Rest, '$ssa'(F, A, E, Rest)).
stored(likelihood(A, E), Rest, '$likelihood'(A, E, Rest)).
stored(reading(A, Z, E), Rest, '$reading'(A, Z, E, Rest)).
stored(noise(A, Y, E), Rest, '$noise'(A, Y, E, Rest)).
stored(define(Head, E), Rest, '$define'(Head, E, Rest)).
stored(parameter(Name, Sign), Rest, '$parameter'(Name, Sign, Rest)).
stored(constraint(E), Rest, '$constraint'(E, Rest)).
stored(reward(A, E), Rest, '$reward'(A, E, Rest)).

in_full(fluent(F), fluent(F, '$any')).
in_full(parameter(Name), parameter(Name, real)).

%!  axiom_head(?Head) is nondet.
%   Head is a clause head of the theory language. reward/2 is stored for policies, but is otherwise
%   a predicate like any other.
axiom_head(Head) :- stored_head(Head), Head \= reward(_, _).

%!  stored_head(?Head) is nondet.
stored_head(Head) :- stored(Head, _, _).
stored_head(Head) :- in_full(Head, _).

%!  new_theory(-Theory) is det.
new_theory(Theory) :-
    flag(sitcalc_theory, Number, Number + 1),
    atom_concat(sitcalc_theory_, Number, Theory),
    set_module(Theory:class(temporary)),
    set_module(Theory:base(system)),
    declare_operators(Theory),
    forall(( stored(_, _, Head) ; axiom_head(Head) ),
           ( functor(Head, Name, Arity), dynamic(Theory:Name/Arity) )),
    dynamic([ Theory:'$name'/3, Theory:'$remembered'/2, Theory:'$noted'/1,
              Theory:'$irrational'/4, Theory:'$written'/1, Theory:'$indexed'/1
            ]),
    forall(shadowed(Theory, Head, Body),
           ( redefine_system_predicate(Theory:Head), assertz(Theory:(Head :- Body)) )).

% A theory can neither end the process nor swallow an interrupt.
shadowed(_, halt, throw(sitcalc(_, halt))).
shadowed(_, halt(_), throw(sitcalc(_, halt))).
shadowed(_, abort, throw(sitcalc(_, abort))).
shadowed(Theory, catch(Goal, Ball, Recover), sitcalc_theory:own_catch(Theory, Goal, Ball, Recover)).

:- public own_catch/4.

own_catch(Theory, Goal, Ball, Recover) :-
    catch(Theory:Goal, Thrown,
          (   \+ is_interrupt(Thrown), Thrown = Ball
          ->  Theory:Recover
          ;   throw(Thrown)
          )).

%!  free_theory(+Theory) is det.
free_theory(Theory) :-
    abolish_module_tables(Theory),
    '$destroy_module'(Theory).

%!  add_axiom(+Theory, +Head, +Body, +Place) is det.
%   A fluent without a Domain is stored with '$any', and a plain parameter as `real`.
add_axiom(Theory, Written, Body, Place) :-
    (   in_full(Written, Head)
    ->  true
    ;   Head = Written
    ),
    stored(Head, rest(Noting, OnCut, Place), Fact),
    noting_cuts(Body, OnCut, Noting),
    functor(Head, Name, _),
    declare(Theory, axiom, Name),
    assertz(Theory:Fact).

%!  add_row(+Theory, +Definition, +Place) is det.
%   Add a `define` that has no body, both as a fact and as an axiom.
add_row(Theory, Row, Place) :-
    assertz(Theory:Row),
    stored(Row, rest(true, _, Place), Fact),
    assertz(Theory:Fact).

noting_cuts(Body, _, Body) :- var(Body), !.
noting_cuts(!, OnCut, (!, call(OnCut))) :- !.
noting_cuts((A0, B0), OnCut, (A, B)) :- !, noting_cuts(A0, OnCut, A), noting_cuts(B0, OnCut, B).
noting_cuts((A0 ; B0), OnCut, (A ; B)) :- !, noting_cuts(A0, OnCut, A), noting_cuts(B0, OnCut, B).
noting_cuts((If -> Then0), OnCut, (If -> Then)) :- !, noting_cuts(Then0, OnCut, Then).
noting_cuts(Goal, _, Goal).

%!  axiom(+Theory, ?Head, -Body, -Place) is nondet.
%!  axiom(+Theory, ?Head, -Body, -OnCut, -Place) is nondet.
%   Body calls the goal OnCut when it passes a cut.
axiom(Theory, Head, Body, Place) :-
    axiom(Theory, Head, Body, true, Place).

axiom(Theory, Head, Body, OnCut, Place) :-
    stored(Head, rest(Body, OnCut, Place), Fact),
    call(Theory:Fact).

%!  has_axioms(+Theory, +Head) is semidet.
%   Some axiom has the name of Head.
has_axioms(Theory, Head) :-
    functor(Head, Name, _),
    Theory:'$name'(Name, 0, axiom),
    !.

%!  declare(+Theory, +Kind, +Head) is det.
%   Kind is `fluent`, `define`, `parameter`, `predicate`, `action`, `symbol` or `table`, or one
%   that a dialect adds.
declare(Theory, Kind, Head) :-
    functor(Head, Name, Arity),
    (   declared_name(Theory, Kind, Name, Arity)
    ->  true
    ;   assertz(Theory:'$name'(Name, Arity, Kind))
    ).

%!  declares(+Theory, ?Kind, +Head) is nondet.
declares(Theory, Kind, Head) :-
    functor(Head, Name, Arity),
    Theory:'$name'(Name, Arity, Kind).

%!  declared_name(+Theory, ?Kind, ?Name, ?Arity) is nondet.
declared_name(Theory, Kind, Name, Arity) :-
    Theory:'$name'(Name, Arity, Kind).

%!  control(?Construct) is nondet.
control((_, _)).
control((_ ; _)).
control((_ -> _)).
control((_ *-> _)).
control(\+ _).

%!  map_goals(:Map, +Body, -Mapped) is det.
%   Map each goal of Body, keeping its control constructs.
map_goals(Map, Body, Mapped) :-
    (   nonvar(Body),
        control(Body)
    ->  Body =.. [Name|Parts],
        maplist(map_goals(Map), Parts, MappedParts),
        Mapped =.. [Name|MappedParts]
    ;   call(Map, Body, Mapped)
    ).

%!  body_goal(+Body, -Goal) is nondet.
body_goal(Body, Goal) :-
    nonvar(Body),
    (   control(Body)
    ->  arg(_, Body, Part),
        body_goal(Part, Goal)
    ;   Goal = Body
    ).

%!  conjuncts(+Body, -Goals) is det.
conjuncts(Body, Goals) :-
    conjuncts(Body, Goals, []).

conjuncts(Body, Goals, Rest) :-
    (   nonvar(Body),
        Body = (A, B)
    ->  conjuncts(A, Goals, Middle),
        conjuncts(B, Middle, Rest)
    ;   Goals = [Body|Rest]
    ).
