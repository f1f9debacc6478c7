:- module(sitcalc_fractions,
          [ with_fractions/2            % +Items, -Folded
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/theory', [axiom_head/1, body_goal/2]).
:- use_module('../language/match', [subterm/3]).

/** <module> Fractions in plain data

To Prolog the `1/2` of `level(1/2)` is a pair, which would never match the number.
*/

%!  with_fractions(+Items, -Folded) is det.
%   Divide the fractions in plain heads and in bodies, unless the theory takes `X/Y` apart.
with_fractions(Items, Folded) :-
    (   member(clause(Head, Body, _, _), Items),
        has_pair_pattern(Head, Body)
    ->  Folded = Items
    ;   maplist(folded_item, Items, Folded)
    ).

has_pair_pattern(Head, Body) :-
    (   \+ axiom_head(Head),
        Data = Head
    ;   body_goal(Body, Data),
        \+ ( functor(Data, Name, 2), memberchk(Name, [is, <, =<, >, >=, =:=, =\=]) )
    ),
    subterm(Data, _, Part),
    subsumes_term(_/_, Part),
    Part = X/Y,
    \+ ground(Part),
    \+ callable(X),
    \+ callable(Y).

folded_item(Item, Folded) :-
    (   Item = clause(Head, Body, Place, Names)
    ->  ( axiom_head(Head) -> Plain = Head ; folded(Head, Plain) ),
        folded(Body, Goals),
        Folded = clause(Plain, Goals, Place, Names)
    ;   Folded = Item
    ).

folded(Term, Folded) :-
    (   \+ compound(Term)
    ->  Folded = Term
    ;   Term = X/Y,
        rational(X),
        rational(Y),
        Y =\= 0
    ->  Folded is X rdiv Y
    ;   compound_name_arguments(Term, Name, Arguments),
        maplist(folded, Arguments, Parts),
        compound_name_arguments(Folded, Name, Parts)
    ).
