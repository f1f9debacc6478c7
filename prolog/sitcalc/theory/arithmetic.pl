:- module(sitcalc_arithmetic,
          [ use_exact_arithmetic/1      % +Theory
          ]).
:- use_module(irrationals, [snapped/3]).
:- use_module(names, [is_written/2]).
:- use_module(syntax, [exact/2]).

/** <module> Arithmetic in the bodies of a theory

Prolog's `sqrt(4)` is the float 2.0, which does not unify with 2. So a theory has its own is/2, in
which a float becomes its shortest decimal. That decimal must still equal the float that it came
from, so the theory's comparisons round one side to a float if the other is one.
*/

%!  use_exact_arithmetic(+Theory) is det.
use_exact_arithmetic(Theory) :-
    forall(replacement(Theory, Head, Body),
           ( redefine_system_predicate(Theory:Head),
             assertz(Theory:(Head :- sitcalc_arithmetic:Body)),
             functor(Head, Name, 2),
             compile_predicates([Theory:Name/2])
           )).

replacement(Theory, X is E, evaluated(Theory, E, X)).
replacement(Theory, A < B, ( sides(Theory, A, B, X, Y), X < Y )).
replacement(Theory, A =< B, ( sides(Theory, A, B, X, Y), X =< Y )).
replacement(Theory, A > B, ( sides(Theory, A, B, X, Y), X > Y )).
replacement(Theory, A >= B, ( sides(Theory, A, B, X, Y), X >= Y )).
replacement(Theory, A =:= B, ( sides(Theory, A, B, X, Y), X =:= Y )).
replacement(Theory, A =\= B, ( sides(Theory, A, B, X, Y), X =\= Y )).

:- public evaluated/3, sides/5.

% Inline arithmetic spends none of the inferences that limit a listing.
:- set_prolog_flag(optimise, true).

evaluated(Theory, Expression, Result) :-
    must_be_steady(Expression, Theory),
    Value is Expression,
    (   float(Value),
        \+ float_class(Value, infinite)
    ->  exact(Value, Exact),
        snapped(Theory, Exact, Snapped),
        Result = Snapped
    ;   Result = Value
    ).

sides(Theory, A, B, X, Y) :-
    (   rational(A),
        rational(B)
    ->  X = A,
        Y = B
    ;   must_be_steady(A - B, Theory),
        Left is A,
        Right is B,
        ( float(Right), rational(Left), abs(Left) < 1.0e308 -> X is float(Left) ; X = Left ),
        ( float(Left), rational(Right), abs(Right) < 1.0e308 -> Y is float(Right) ; Y = Right )
    ).

% A history is data. It may not bring in a function that differs from run to run.
must_be_steady(Expression, Theory) :-
    (   compound(Expression),
        compound_name_arguments(Expression, _, [A, B])
    ->  ( number(A) -> true ; must_be_steady(A, Theory) ),
        ( number(B) -> true ; must_be_steady(B, Theory) )
    ;   callable(Expression),
        unsteady(Expression, Name),
        \+ is_written(Theory, Name)
    ->  throw(sitcalc(query, unsteady(Expression)))
    ;   compound(Expression),
        arg(1, Expression, A)
    ->  must_be_steady(A, Theory)
    ;   true
    ).

unsteady(random(_), random).
unsteady(random_float, random_float).
unsteady(cputime, cputime).
unsteady(realtime, realtime).
