:- module(sitcalc_expand,
          [ expand/4,                   % +Scope, +Kind, +Expression, -Term
            expand_axiom/5,             % +Theory, +Kind, +Expression, +Place, -Term
            argument/3,                 % +Scope, +Expression, -Argument
            argument_structure/3,       % +Scope, +Expression, -Structure
            is_structure/2,             % +Scope, +Expression
            built_in/2,                 % ?Name, ?Arity
            common_word/2               % ?Name, ?Arity
          ]).
:- use_module(library(apply), [foldl/5, maplist/2, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [declares/3, declared_name/4]).
:- use_module(distributions, [distribution/2]).
:- use_module(enumerate, [mentioned/2]).
:- use_module(functions, [function/3, derived_function/2, function_term/3]).
:- use_module(match, [bare/2, constant_term/3, number_argument/3]).
:- use_module(terms, [build/3, share/2]).

/** <module> From the theory language to the internal form

Abbreviations, quantifiers, sums, chains and synonyms all disappear here.

A Scope is scope(Theory, Use, Depth). Use is `axiom`, `query`, `constraint`, or lint(Name) while a
clause for Name is checked. Depth measures the nesting of abbreviations. Kind is what the place
calls for: `number`, `formula`, `value` for either or a symbol, `dist`, which also allows a Dist, or
`outcome`, which also allows the Dist of a list.

This module has the arithmetic and the connectives. Each module that gives a meaning to other forms
imports it, and adds clauses to construct/4 or look_up/5. language.pl loads them all.

Hook: extension(+Expression, +Scope, +Kind, -Term) is tried first on each atom and compound in a
theory that has declared the name `extended` of kind `option`.
*/

:- multifile extension/4, construct/4, look_up/5.

%!  expand_axiom(+Theory, +Kind, +Expression, +Place, -Term) is det.
expand_axiom(Theory, Kind, Expression, Place, Term) :-
    at(Place, expand(scope(Theory, axiom, 0), Kind, Expression, Term)).

%!  expand(+Scope, +Kind, +Expression, -Term) is det.
expand(Scope, Kind, Expression, Term) :-
    (   expression(Expression, Scope, Kind, Expanded)
    ->  true
    ;   refuse(not_expression(Expression))
    ),
    (   misfits(Kind, Expanded)
    ->  refuse(wrong_kind(Kind, Expression, Expanded, Scope))
    ;   Term = Expanded
    ).

misfits(number, value(Value)) :- \+ rational(Value).
misfits(number, apply(Operator, _)) :- ( connective(Operator) ; distribution(Operator, _) ).
misfits(formula, value(Value)) :- Value \== true, Value \== false.
misfits(formula, apply(Operator, _)) :- ( function(_, _, Operator) ; distribution(Operator, _) ).
misfits(formula, parameter(_)).
misfits(number, apply(symbol(_), _)).
misfits(formula, apply(symbol(_), _)).
misfits(value, apply(Operator, _)) :- distribution(Operator, _).
misfits(dist, apply(multivariate_normal, _)).

connective(Operator) :- comparison(_, Operator, _).
connective(Operator) :- memberchk(Operator, [and, or, not, in, between]).

expression(Variable, _, _, _) :- var(Variable), !, refuse(unbound(Variable)).
expression(Number, scope(Theory, _, _), _, Term) :-
    rational(Number),
    !,
    constant_term(Theory, Number, Term).
expression('$term'(item(_, value(Written))), Scope, Kind, Term) :-
    !,
    expression(Written, Scope, Kind, Term).
expression('$term'(Labelled), _, _, Term) :- !, bare(Labelled, Term).
expression(Computed, Scope, Kind, Term) :-
    ( float(Computed) ; string(Computed) ),
    !,
    exact(Computed, Exact),
    expression(Exact, Scope, Kind, Term).
expression(Expression, Scope, Kind, Term) :-
    Scope = scope(Theory, _, _),
    (   declared_name(Theory, option, extended, 0),
        extension(Expression, Scope, Kind, Term)
    ->  true
    ;   meaning(Theory, Expression, Meaning)
    ->  look_up(Meaning, Expression, Scope, Kind, Term)
    ;   atom(Expression),
        \+ memberchk(Expression, [pi, undefined])
    ->  Term = value(Expression)
    ;   construct(Expression, Scope, Kind, Term)
    ->  true
    ;   Expression =.. [Name|Arguments],
        length(Arguments, Arity),
        application(Name, Arity, Arguments, Scope, Term)
    ->  true
    ;   look_up(symbol, Expression, Scope, Kind, Term)
    ).

meaning(Theory, Expression, Meaning) :-
    declares(Theory, Meaning, Expression),
    (   Meaning == predicate
    ->  \+ ( declares(Theory, Other, Expression), memberchk(Other, [fluent, define, parameter]) )
    ;   memberchk(Meaning, [fluent, define, parameter])
    ).

construct(if(If, Then, Else), Scope, Kind, Term) :-
    expand(Scope, formula, If, Condition),
    (   Condition == value(true)
    ->  expand(Scope, Kind, Then, Term)
    ;   Condition == value(false)
    ->  expand(Scope, Kind, Else, Term)
    ;   maplist(expand(Scope, Kind), [Then, Else], Branches),
        build(if, [Condition|Branches], Term)
    ).
construct(and(A, B), Scope, _, Term) :- junction(and, value(false), A, B, Scope, Term).
construct(or(A, B), Scope, _, Term) :- junction(or, value(true), A, B, Scope, Term).
construct(not(A), Scope, _, Term) :- operation(not, formula, [A], Scope, Term).
construct(after(K, E), Scope, Kind, apply(after, [Count, Term])) :-
    only_in(query, Scope, after),
    expand(Scope, number, K, Count),
    expand(Scope, Kind, E, Term).
construct(bel(F), Scope, _, apply(bel, [Term])) :-
    only_in(constraint, Scope, bel),
    expand(Scope, formula, F, Term).
construct(undefined, scope(Theory, query, _), _, fault(undefined, [])) :-
    \+ mentioned(Theory, undefined).
construct(Expression, Scope, Kind, Term) :-
    synonym(Expression, Same),
    expand(Scope, Kind, Same, Term).

application(Name, 2, [Left, Right], Scope, Term) :-
    comparison(Name, Operator, Kind),
    !,
    (   Kind == number,
        compound(Right),
        Right =.. [Next, Middle, _],
        comparison(Next, _, _)
    ->  First =.. [Name, Left, Middle],
        junction(and, value(false), First, Right, Scope, Term)
    ;   Kind == value,
        ( is_action(Scope, Left) ; is_action(Scope, Right) ),
        same_structure(Scope, Left, Right, Same)
    ->  (   Operator == (=)
        ->  expand(Scope, formula, Same, Term)
        ;   expand(Scope, formula, not(Same), Term)
        )
    ;   operation(Operator, Kind, [Left, Right], Scope, Term)
    ).
application(+, 2, [Left, Right], Scope, Term) :-
    !,
    addends(Left, [Right], Addends),
    operation(+, number, Addends, Scope, Term).
application(Name, Arity, Arguments, Scope, Term) :-
    derived_function(Name, Arity),
    !,
    Scope = scope(Theory, _, _),
    \+ names_symbols(Theory, Name, Arity),
    maplist(expand(Scope, value), Arguments, Terms),
    \+ ( member(Symbol, Terms), misfits(number, Symbol) ),     % `wrap(gift)` is a symbol
    function_term(Name, Terms, Term).
application(Name, Arity, Arguments, Scope, Term) :-
    (   function(Name, Arity, Operator)
    ->  true
    ;   distribution(Name, Arity)
    ->  Operator = Name
    ;   memberchk(Name, [min, max]),
        Arity > 2
    ->  Operator = Name
    ),
    operation(Operator, number, Arguments, Scope, Term).

is_action(Scope, Expression) :-
    compound(Expression),
    Scope = scope(Theory, _, _),
    declares(Theory, action, Expression),
    is_structure(Scope, Expression).

% Actions are equal when their names and arguments are, which may well be hidden values.
same_structure(Scope, A, B, Formula) :-
    maplist(is_constructed(Scope), [A, B]),
    A =.. [Name|As],
    (   B =.. [Name|Bs],
        foldl(same_argument(Scope), As, Bs, true, Equations)
    ->  Formula = Equations
    ;   Formula = false
    ).

same_argument(Scope, A, B, Earlier, and(Earlier, Same)) :-
    (   same_structure(Scope, A, B, Formula)
    ->  Same = Formula
    ;   Same = (A = B)
    ).

is_constructed(Scope, Expression) :-
    (   atom(Expression)
    ->  Scope = scope(Theory, _, _),
        declares(Theory, action, Expression),
        \+ meaning(Theory, Expression, _)
    ;   is_structure(Scope, Expression)
    ).

addends(Sum, Rest, Addends) :-
    (   nonvar(Sum),
        Sum = Left + Right
    ->  addends(Left, [Right|Rest], Addends)
    ;   Addends = [Sum|Rest]
    ).

operation(Operator, Kind, Arguments, Scope, Term) :-
    maplist(expand(Scope, Kind), Arguments, Terms),
    build(Operator, Terms, Term).

% What follows a decisive operand is not expanded, so `I > 1 and lit(I - 1)` is fine for I = 1.
junction(Operator, Decisive, A, B, Scope, Term) :-
    operands(Operator, Decisive, A, B, Scope, Terms),
    build(Operator, Terms, Term).

operands(Operator, Decisive, A, B, Scope, [First|Terms]) :-
    expand(Scope, formula, A, First),
    (   First == Decisive
    ->  Terms = []
    ;   compound(B),
        B =.. [Operator, C, D]
    ->  operands(Operator, Decisive, C, D, Scope, Terms)
    ;   expand(Scope, formula, B, Last),
        Terms = [Last]
    ).

only_in(Use, scope(_, Actual, _), Name) :-
    (   memberchk(Actual, [Use, lint(Use), lint(define)])
    ->  true
    ;   refuse(only_in(Use, Name))
    ).

synonym((A, B), and(A, B)).
synonym(&(A, B), and(A, B)).
synonym((A ; B), Same) :-
    (   subsumes_term((_ -> _), A)
    ->  A = (If -> Then),
        Same = if(If, Then, B)
    ;   Same = or(A, B)
    ).
synonym(\+ A, not(A)).
synonym(implies(A, B), or(not(A), B)).
synonym(+A, A + 0).

comparison(=, =, value).
comparison(==, =, value).
comparison(=:=, =, value).
comparison(\=, \=, value).
comparison(\==, \=, value).
comparison(=\=, \=, value).
comparison(<, <, number).
comparison(=<, =<, number).
comparison(<=, =<, number).
comparison(>, >, number).
comparison(>=, >=, number).

%!  built_in(?Name, ?Arity) is nondet.
%   The names that have a meaning in an expression, and cannot be those of compound symbols.
built_in(Name, Arity) :- function(Name, Arity, _).
built_in(Name, Arity) :- distribution(Name, Arity).
built_in(Name, 2) :- comparison(Name, _, _).
built_in(Name, Arity) :-
    member(Name/Arity,
           [ if/3, (and)/2, (or)/2, (not)/1, (implies)/2, (in)/2, exists/2, exists/3, forall/3,
             sum/3, poss/1, pdf/2, cdf/2, after/2, bel/1, (',')/2, (;)/2, (\+)/1, (+)/1,
             (&)/2
           ]).

%!  common_word(?Name, ?Arity) is nondet.
%   The other names with a meaning. `product(7)` and `wrap(gift)` are still compound symbols.
common_word(product, 3).
common_word(Name, Arity) :- derived_function(Name, Arity).

names_symbols(Theory, Name, Arity) :-
    declared_name(Theory, Kind, Name, Arity),
    memberchk(Kind, [action, symbol]),
    !.

%!  argument(+Scope, +Expression, -Argument) is det.
%   The argument of a fluent, table or predicate: a constant, with '$term'(T) where it is not known.
%   Lists and compound symbols keep their shape, so that a head can take them apart.
argument(Scope, Expression, Argument) :-
    (   rational(Expression)
    ->  Scope = scope(Theory, _, _),
        number_argument(Theory, Expression, Argument)
    ;   is_structure(Scope, Expression)
    ->  argument_structure(Scope, Expression, Argument)
    ;   expand(Scope, outcome, Expression, Term),
        (   Term = value(Argument)
        ->  true
        ;   share(Term, Shared),
            Argument = '$term'(Shared)
        )
    ).

%!  is_structure(+Scope, +Expression) is semidet.
%   Expression is a list or a compound symbol.
is_structure(scope(Theory, _, _), Expression) :-
    compound(Expression),
    Expression \= '$term'(_),
    \+ meaning(Theory, Expression, _),
    \+ declared_name(Theory, option, extended, 0),
    functor(Expression, Name, Arity),
    \+ built_in(Name, _),
    (   common_word(Name, Arity)
    ->  names_symbols(Theory, Name, Arity)
    ;   true
    ).

%!  argument_structure(+Scope, +Expression, -Structure) is det.
%   Structure has the name of Expression, and argument/3 of each of its arguments.
argument_structure(Scope, Expression, Structure) :-
    Expression =.. [Name|Expressions],
    maplist(argument(Scope), Expressions, Arguments),
    Structure =.. [Name|Arguments].
