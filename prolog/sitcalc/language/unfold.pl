:- module(sitcalc_unfold,
          [ unfolded/3                  % +Theory, +Goal, -Formula
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [declares/3, conjuncts/2]).
:- use_module(match, [holes/3, is_open/1, constant_term/3]).

/** <module> Plain predicates that are really formulas

`near(X) :- X < 3` cannot be listed, but `near(h)` is just `h < 3`. Saying so lets the evaluator see
where it changes, which it could not if it had to call Prolog for each value.
*/

%!  unfolded(+Theory, +Goal, -Formula) is semidet.
%   Fails unless Goal is defined by a few clauses of comparisons and arithmetic.
unfolded(Theory, Goal, Formula) :-
    unfolded(Theory, 8, Goal, Formula).

unfolded(Theory, Depth, Goal, Formula) :-
    Depth > 0,
    Deeper is Depth - 1,
    predicate_property(Theory:Goal, number_of_rules(Rules)),
    Rules > 0,
    predicate_property(Theory:Goal, number_of_clauses(Count)),
    Count =< 20,
    holes(Goal, Skeleton, Holes),
    findall(Holes-Body, clause(Theory:Skeleton, Body), Clauses),
    foldl(alternative(Theory, Deeper), Clauses, false, Formula).

alternative(Theory, Depth, Holes-Body, Earlier, or(Earlier, and(Matches, Formula))) :-
    foldl(matched(Theory), Holes, true, Matches),
    conjuncts(Body, Goals),
    foldl(conjunct(Theory, Depth), Goals, true, Formula).

matched(Theory, Pattern-Term, Earlier, Matches) :-
    (   var(Pattern)
    ->  Pattern = '$term'(Term),
        Matches = Earlier
    ;   operand(Theory, Pattern, Value),
        Matches = and(Earlier, '$term'(Term) = Value)
    ).

% Only here may a variable be bound: inside a branch it would leak into the other branches.
conjunct(_, _, Goal, Formula, Formula) :-
    nonvar(Goal),
    Goal = (Variable is Expression),
    var(Variable),
    !,
    (   ground(Expression),
        \+ is_open(Expression)
    ->  Number is Expression,
        exact(Number, Variable)
    ;   arithmetic(Expression, Variable)
    ).
conjunct(Theory, Depth, Goal, Earlier, and(Earlier, Formula)) :-
    ground(Goal),
    test(Theory, Depth, Goal, Formula).

test(_, _, true, true) :- !.
test(Theory, Depth, (If -> Then ; Else), if(A, B, C)) :-
    !,
    maplist(test(Theory, Depth), [If, Then, Else], [A, B, C]).
test(Theory, Depth, Goal, Formula) :-
    member(Goal-Formula-Goals-Formulas,
           [ (A, B)-and(F, G)-[A, B]-[F, G], (A ; B)-or(F, G)-[A, B]-[F, G],
             (\+ A)-not(F)-[A]-[F], not(A)-not(F)-[A]-[F]
           ]),
    !,
    maplist(test(Theory, Depth), Goals, Formulas).
test(Theory, Depth, Goal, Formula) :-
    declares(Theory, predicate, Goal),
    !,
    Goal =.. [Name|Arguments],
    maplist(operand(Theory), Arguments, Operands),
    (   unfolded(Theory, Depth, Goal, Formula)
    ->  true
    ;   predicate_property(Theory:Goal, number_of_rules(0)),
        Formula =.. [Name|Operands]
    ).
test(Theory, _, Goal, Formula) :-
    Goal =.. [Name|Sides],
    (   memberchk(Name, [<, =<, >, >=, =:=, =\=])
    ->  maplist(arithmetic, Sides, Operands)
    ;   memberchk(Name, [=, \=, ==, \==]),
        maplist(operand(Theory), Sides, Operands)
    ),
    Formula =.. [Name|Operands].

operand(_, '$term'(Term), '$term'(Term)) :- !.
operand(Theory, Constant, '$term'(Term)) :-
    ground(Constant),
    \+ is_open(Constant),
    constant_term(Theory, Constant, Term).

% The functions that mean the same in a body as in an expression, which `//` does not.
arithmetic(Expression, _) :- var(Expression), !, fail.
arithmetic('$term'(Term), '$term'(Term)) :- !.
arithmetic(Number, Number) :- rational(Number), !.
arithmetic(Expression, Same) :-
    Expression =.. [Name|Arguments],
    length(Arguments, Arity),
    memberchk(Name/Arity,
              [ (+)/2, (-)/2, (-)/1, (*)/2, (/)/2, (**)/2, (^)/2, (mod)/2, min/2, max/2, abs/1,
                floor/1, ceiling/1, round/1, sign/1, sqrt/1, exp/1, log/1, sin/1, cos/1, tan/1,
                atan2/2, atan/1, atan/2, asin/1, acos/1, tanh/1, pi/0
              ]),
    maplist(arithmetic, Arguments, Sames),
    Same =.. [Name|Sames].
