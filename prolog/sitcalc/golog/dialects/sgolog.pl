:- module(sitcalc_sgolog,
          [ with_assumptions/2          % +Items, -New
          ]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module('../../language/match', [subterm/3]).

/** <module> sGolog's dialect (Lakemeyer, 1999)

It is Reiter's with conditional plans. Once P has been sensed, branch_on(P) goes on from two
situations: after assm(P, 1), and after assm(P, 0). The theory's axioms say what follows from those.
*/

%!  with_assumptions(+Items, -New) is det.
%   If some clause speaks of assm/2, New has what the interpreter would supply.
with_assumptions(Items, New) :-
    (   member(clause(Head, Body, Place, _), Items),
        subterm(Head-Body, _, Part),
        subsumes_term(assm(_, _), Part)
    ->  findall(clause(Own, Condition, Place, unchecked), supplied(Items, Own, Condition), Added),
        append(Items, Added, New)
    ;   New = Items
    ).

supplied(_, 'own poss'(assm(_, _), _), true).
supplied(Items, holds(sensed(P), do(A, S)), ( A = sense(P) ; holds(sensed(P), S) )) :-
    \+ ( member(clause(Head, _, _, _), Items),
         ( subsumes_term(holds(sensed(_), _), Head) ; subsumes_term(sensed(_, _), Head) )
       ).
