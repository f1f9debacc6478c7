:- module(sitcalc_values,
          [ computed/3                  % +Operator, +Values, -Value
          ]).
:- use_module(library(apply), [foldl/4, maplist/2]).
:- use_module(library(lists), [max_list/2, min_list/2, sum_list/2]).

/** <module> What the operators give on constants
*/

%!  computed(+Operator, +Values, -Value) is semidet.
%   Fails unless the value is surely a rational or a truth value. Python does the rest.
computed(=, [A, B], Truth) :- !, truth(A == B, Truth).
computed(\=, [A, B], Truth) :- !, truth(A \== B, Truth).
computed(in, [X|Members], Truth) :- !, truth(memberchk(X, Members), Truth).
computed(integer, [X], Truth) :- !, truth(integer(X), Truth).
computed(number, [X], Truth) :- !, truth(rational(X), Truth).
computed(not, [A], Truth) :- !, memberchk(A-Truth, [true-false, false-true]).
computed(Operator, Numbers, Value) :-
    maplist(rational, Numbers),
    arithmetic(Operator, Numbers, Value).

arithmetic(+, Xs, Sum) :- sum_list(Xs, Sum).
arithmetic(*, Xs, Product) :- foldl(times, Xs, 1, Product).
arithmetic(-, [X, Y], Z) :- Z is X - Y.
arithmetic(neg, [X], Z) :- Z is -X.
arithmetic(/, [X, Y], Z) :- Y =\= 0, Z is X rdiv Y.
arithmetic(//, [X, Y], Z) :- Y =\= 0, Z is floor(X rdiv Y).
arithmetic(mod, [X, Y], Z) :- Y =\= 0, Z is X - Y * floor(X rdiv Y).
arithmetic(**, [X, N], Z) :-
    integer(N),
    abs(N) * msb(max(abs(numerator(X)), denominator(X))) < 100 000,
    (   N >= 0
    ->  Z is X^N
    ;   X =\= 0,
        Z is 1 rdiv X^(-N)
    ).
arithmetic(abs, [X], Z) :- Z is abs(X).
arithmetic(min, Xs, Z) :- min_list(Xs, Z).
arithmetic(max, Xs, Z) :- max_list(Xs, Z).
arithmetic(floor, [X], Z) :- Z is floor(X).
arithmetic(ceiling, [X], Z) :- Z is ceiling(X).
arithmetic(round, [X], Z) :- Z is sign(X) * floor(abs(X) + 1r2).
arithmetic(sign, [X], Z) :- Z is sign(X).
arithmetic(<, [X, Y], Truth) :- truth(X < Y, Truth).
arithmetic(=<, [X, Y], Truth) :- truth(X =< Y, Truth).
arithmetic(>, [X, Y], Truth) :- truth(X > Y, Truth).
arithmetic(>=, [X, Y], Truth) :- truth(X >= Y, Truth).
arithmetic(between, [X, Low, High], Truth) :- integer(X), truth((Low =< X, X =< High), Truth).

times(X, Y, Z) :- Z is X * Y.

truth(Goal, Truth) :-
    (   Goal
    ->  Truth = true
    ;   Truth = false
    ).
