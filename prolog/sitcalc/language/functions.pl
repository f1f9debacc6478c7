:- module(sitcalc_functions,
          [ function/3,                 % ?Name, ?Arity, ?Operator
            derived_function/2,         % ?Name, ?Arity
            function_term/3,            % +Name, +Arguments, -Term
            arithmetic_term/2,          % +Expression, -Term
            term_arithmetic/2           % +Term, -Expression
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module(terms, [build/3, share/2, part/2]).

/** <module> The functions from numbers to a number

Python has an operator for each function/3. The others are written in terms of those, so that every
method of evaluation has them.
*/

%!  function(?Name, ?Arity, ?Operator) is nondet.
function(pi, 0, pi).
function(-, 1, neg).
function(^, 2, **).
function(Name, 2, Name) :- among(Name, [+, -, *, /, //, mod, **, min, max, atan2]).
function(Name, 1, Name) :-
    among(Name, [abs, floor, ceiling, round, sign, sqrt, exp, log, sin, cos, tan]).

among(Name, Names) :-
    (   var(Name)
    ->  member(Name, Names)
    ;   memberchk(Name, Names)
    ).

derived(hypot(X, Y), sqrt(X ** 2 + Y ** 2)).
derived(hypot(X, Y, Z), sqrt(X ** 2 + Y ** 2 + Z ** 2)).
derived(atan(X), atan2(X, 1)).
derived(atan(Y, X), atan2(Y, X)).
derived(asin(X), atan2(X, sqrt(1 - X ** 2))).
derived(acos(X), atan2(sqrt(1 - X ** 2), X)).
derived(tanh(X), 1 - 2 / (exp(2 * X) + 1)).
derived(wrap(A), (A + pi) mod (2 * pi) - pi).

%!  derived_function(?Name, ?Arity) is nondet.
derived_function(Name, Arity) :-
    derived(Head, _),
    functor(Head, Name, Arity).

%!  function_term(+Name, +Arguments, -Term) is semidet.
%   Term applies the function Name, of either kind, to the terms Arguments.
function_term(Name, Arguments, Term) :-
    length(Arguments, Arity),
    (   function(Name, Arity, Operator)
    ->  build(Operator, Arguments, Term)
    ;   functor(Head, Name, Arity),
        derived(Head, Definition),
        maplist(open_argument, Arguments, Open),
        Head =.. [Name|Open],
        arithmetic_term(Definition, Value),
        guarded(Head, Value, Term)
    ).

open_argument(Term, '$term'(Shared)) :- share(Term, Shared).

% The square root would refuse the same numbers, but for a reason that the user has not written.
guarded(Head, Value, Term) :-
    (   Head =.. [Name, '$term'(X)],
        memberchk(Name, [asin, acos])
    ->  build(abs, [X], Size),
        build(>, [Size, value(1)], IsOutside),
        build(if, [IsOutside, fault(outside_unit_range(Name), [X]), Value], Term)
    ;   Term = Value
    ).

%!  arithmetic_term(+Expression, -Term) is semidet.
%   Expression has only functions, numbers and '$term'(T). No name of the theory hides a function.
arithmetic_term(Number, value(Number)) :- rational(Number), !.
arithmetic_term(Expression, Term) :-
    callable(Expression),
    (   Expression = '$term'(Term)
    ->  true
    ;   Expression = +Positive
    ->  arithmetic_term(Positive, Term)
    ;   Expression =.. [Name|Arguments],
        maplist(arithmetic_term, Arguments, Terms),
        function_term(Name, Terms, Term)
    ).

%!  term_arithmetic(+Term, -Expression) is det.
%   The converse, for a constant: Expression reads back as the same number.
term_arithmetic(value(Number), Number).
term_arithmetic(part(Id), Expression) :-
    part(Id, Term),
    term_arithmetic(Term, Expression).
term_arithmetic(apply(Operator, Terms), Expression) :-
    (   Operator-Terms = if-[_, fault(outside_unit_range(Name), [X]), _]
    ->  term_arithmetic(X, Operand),
        Expression =.. [Name, Operand]
    ;   maplist(term_arithmetic, Terms, Operands),
        written_application(Operator, Operands, Expression)
    ).

written_application(neg, [X], -X) :- !.
written_application(+, [First|Others], Sum) :- !, foldl(plus_addend, Others, First, Sum).
written_application(Name, Operands, Expression) :- Expression =.. [Name|Operands].

plus_addend(Addend, Sum, Sum + Addend).
