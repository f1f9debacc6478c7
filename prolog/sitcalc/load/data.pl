:- module(sitcalc_data,
          [ has_arithmetic/1,           % +Item
            has_data/1,                 % +Item
            is_constant/1,              % +Term
            is_function/1,              % +Term
            is_arithmetic/1             % +Goal
          ]).
:- use_module('../theory/theory', [axiom_head/1, body_goal/2]).
:- use_module('../language/functions', [function/3, derived_function/2, arithmetic_term/2]).
:- use_module('../language/match', [subterm/3]).

/** <module> The plain data of a clause: the arguments of a plain head, and of the goals of a body
*/

%!  has_arithmetic(+Item) is semidet.
%   Item is a clause with constant arithmetic in its data. Most theories have none.
has_arithmetic(Item) :-
    has_data(Item),
    datum(Item, Datum),
    subterm(Datum, _, Part),
    is_constant(Part),
    !.

%!  has_data(+Item) is semidet.
has_data(clause(Head, Body, _, _)) :-
    \+ ( Body == true, axiom_head(Head) ).

datum(clause(Head, _, _, _), Datum) :- \+ axiom_head(Head), compound(Head), arg(_, Head, Datum).
datum(clause(_, Body, _, _), Goal) :- body_goal(Body, Goal), \+ is_arithmetic(Goal).

%!  is_constant(+Term) is semidet.
%   Term applies functions to nothing but numbers.
is_constant(Term) :-
    callable(Term),
    is_function(Term),
    arithmetic_term(Term, _).

%!  is_function(+Term) is semidet.
is_function(Term) :-
    functor(Term, Name, Arity),
    once(( function(Name, Arity, _) ; derived_function(Name, Arity) )).

%!  is_arithmetic(+Goal) is semidet.
%   Goal does its own arithmetic, by Prolog's rules.
is_arithmetic(Goal) :-
    compound(Goal),
    compound_name_arity(Goal, Name, 2),
    memberchk(Name, [is, <, =<, >, >=, =:=, =\=]).
