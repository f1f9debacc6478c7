:- module(sitcalc_formulas,
          [ is_native_name/2,           % +Theory, +Expression
            is_function/2,              % +Theory, +Expression
            mentions_native/2           % +Theory, +Condition
          ]).
:- use_module(library(lists), [member/2]).
:- use_module('../../language/match', [subterm/3]).
:- use_module('../../language/expand', [expand/4, built_in/2]).
:- use_module('../../language/functions', [function/3]).
:- use_module('../syntax', [connective/2, bound/4, with_neg/3, with_variables/2]).
:- use_module('../../theory/theory', [declares/3]).
:- use_module(conditions, [truth/3]).
:- use_module(notes, [noted/2]).

/** <module> Formulas in which a dialect and the theory language meet
*/

%!  is_native_name(+Theory, +Expression) is semidet.
%   A clause of the theory language gives Expression its meaning.
is_native_name(Theory, Expression) :-
    callable(Expression),
    functor(Expression, Name, Arity),
    functor(General, Name, Arity),
    member(Head, [ fluent(General), fluent(General, _), define(General, _), parameter(General),
                   parameter(General, _)
                 ]),
    noted(Theory, native(Head, _)),
    \+ noted(Theory, fluent(General)),
    \+ is_function(Theory, General),
    !.

%!  is_function(+Theory, +Expression) is semidet.
%   Expression is a relation of Reiter's without its last argument, and has no other use.
is_function(Theory, Expression) :-
    \+ \+ noted(Theory, function(Expression, _, _)),
    \+ noted(Theory, relation(Expression, _, _, _, _)),
    functor(Expression, Name, Arity),
    \+ ( noted(Theory, mentions(Name/Arity)), \+ declares(Theory, fluent, Expression) ).

%!  mentions_native(+Theory, +Condition) is semidet.
%   Only the theory language can say what Condition means.
mentions_native(Theory, Condition) :-
    subterm(Condition, _, Part),
    callable(Part),
    (   is_native_name(Theory, Part)
    ;   memberchk(Part, [exists(_, _), exists(_, _, _), forall(_, _, _), in(_, _), <=(_, _)])
    ;   is_function(Theory, Part)
    ;   Part = poss(Action),
        nonvar(Action),
        \+ \+ noted(Theory, native(action(Action), _))
    ),
    !.

% Queries may use Golog's connectives beside those of the theory language. Their `//` is Prolog's,
% which rounds towards zero.

:- multifile sitcalc_expand:extension/4, sitcalc_symbols:reworded/3,
             sitcalc_symbols:language_name/2.

sitcalc_symbols:reworded(Theory, Written, Expression) :-
    noted(Theory, dialect(_)),
    with_neg(Theory, Written, Plain),
    with_variables(Plain, Expression).

sitcalc_symbols:language_name(_, Name) :-
    memberchk(Name, [&, v, =>, <=>, neg, impl, some, all, is, no_value, know, kwhether, done]).

sitcalc_expand:extension(Expression, Scope, Kind, Term) :-
    compound(Expression),
    Scope = scope(Theory, Use, _),
    \+ ( declares(Theory, Meaning, Expression), memberchk(Meaning, [fluent, define]) ),
    (   is_object(Theory, Expression),
        Kind \== number
    ->  Term = value(Expression)
    ;   Expression = exists(X, P),
        Use \= lint(_),
        \+ mentions_native(Theory, P)
    ->  truth(Theory, some(X, P), Term)
    ;   Expression = Left // Right,
        Use == query
    ->  Quotient = Left / Right,
        expand(Scope, number, if(Quotient < 0, ceiling(Quotient), floor(Quotient)), Term)
    ;   Expression = (Left is Right)
    ->  expand(Scope, formula, Left = Right, Term)
    ;   \+ ( Expression = -(_), Kind \== formula ),
        \+ ( functor(Expression, Name, Arity), Name \== (-), built_in(Name, Arity) ),
        connective(Expression, Plain),
        (   Plain \= some(_, _)
        ->  expand(Scope, formula, Plain, Term)
        ;   Use = lint(_)
        ->  Term = unknown
        ;   mentions_native(Theory, Plain)
        ->  Plain = some(Name, P),
            bound(Name, P, [X], Instance),
            expand(Scope, formula, exists(X, Instance), Term)
        ;   truth(Theory, Plain, Term)
        )
    ).

% `loc1-2` names a place, and is no subtraction.
is_object(Theory, Left-Right) :-
    atom(Left),
    atomic(Right),
    Left \== pi,
    \+ ( declares(Theory, Meaning, Left), memberchk(Meaning, [fluent, define, parameter]) ),
    \+ is_function(Theory, Left).
