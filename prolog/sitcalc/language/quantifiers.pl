:- module(sitcalc_quantifiers, []).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [append/2, append/3, last/2, member/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [quantifier/2]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module(domains, [domain/3, possible_values/3, domain_items/3]).
:- use_module(enumerate, [shares/2]).
:- use_module(expand, [expand/4, argument/3, is_structure/2]).
:- use_module(match, [holes/3, inspect/1]).
:- use_module(terms, [build/3, leaves/2]).

/** <module> Quantifiers, sums and products, which are written out over their Domains
*/

sitcalc_expand:construct(Expression, Scope, _, Term) :-
    over_domain(Expression, Scope, Term).

over_domain(in(X, Domain), Scope, Term) :- membership(Scope, X, Domain, Term).
over_domain(exists(X, F), Scope, Term) :- witnessed(Scope, X, F, Term).
over_domain(exists(X, Domain, F), Scope, Term) :- quantified(or, Scope, X, Domain, F, Term).
over_domain(forall(X, Domain, F), Scope, Term) :- quantified(and, Scope, X, Domain, F, Term).
over_domain(sum(X, Domain, E), Scope, Term) :- quantified(+, Scope, X, Domain, E, Term).
over_domain(product(X, Domain, E), Scope, Term) :- var(X), quantified(*, Scope, X, Domain, E, Term).
over_domain(forall(_, _), _, _) :- refuse(needs_domain(forall)).
over_domain(sum(X, _), _, _) :- var(X), refuse(needs_domain(sum)).
over_domain(product(X, _), _, _) :- var(X), refuse(needs_domain(product)).

membership(Scope, X, Written, Term) :-
    domain(Scope, Written, Domain),
    (   Domain = predicate(Name)
    ->  Goal =.. [Name, X],
        sitcalc_expand:look_up(predicate, Goal, Scope, formula, Term)
    ;   expand(Scope, value, X, Item),
        within(Domain, Scope, Item, Term)
    ).

within(list(Items), Scope, X, Term) :-
    maplist(expand(Scope, value), Items, Members),
    (   Members == []
    ->  Term = value(false)
    ;   build(in, [X|Members], Term)
    ).
within(between(Low, High), _, X, Term) :- build(between, [X, Low, High], Term).
within(integer, _, X, Term) :- build(integer, [X], Term).
within(real, _, X, Term) :- build(number, [X], Term).
within(unknown, _, _, unknown).

% Term joins by `or`, `and`, `+` or `*` the instances of Expression for each X in Domain.
quantified(Operator, Scope, X, Written, Expression, Term) :-
    must_be_fresh(X),
    domain(Scope, Written, Domain),
    joins(Operator, Kind, Neutral),
    (   Scope = scope(_, lint(_), _),
        \+ memberchk(Domain, [integer, real])
    ->  instances([ '$term'(unknown) ], Scope, Kind, X, Expression, _),
        Term = unknown
    ;   domain_items(Domain, Scope, Items)
    ->  instances(Items, Scope, Kind, X, Expression, Terms),
        build(Operator, Terms, Term)
    ;   ranging(Domain, Scope, Items)
    ->  Guarded = if(in(X, Written), Expression, Neutral),
        instances(Items, Scope, Kind, X, Guarded, Terms),
        build(Operator, Terms, Term)
    ;   Operator == or,
        witnesses(and(Expression, in(X, Written)), X, Scope, _)
    ->  witnessed(Scope, X, and(in(X, Written), Expression), Term)
    ;   refuse(not_finite(Written))
    ).

joins(or, formula, false).
joins(and, formula, true).
joins(+, number, 0).
joins(*, number, 1).

% All that between(Low, High) can hold when its ends depend on the state.
ranging(between(Low, High), Scope, Items) :-
    inspect([Low, High]),
    Scope = scope(Theory, _, _),
    possible_values(Theory, Low, [Least|_]),
    possible_values(Theory, High, Highs),
    last(Highs, Most),
    domain_items(between(value(Least), value(Most)), Scope, Items).

must_be_fresh(X) :-
    (   var(X)
    ->  true
    ;   refuse(not_variable(X))
    ).

instances(Items, Scope, Kind, X, Expression, Terms) :-
    findall(Term, ( member(X, Items), expand(Scope, Kind, Expression, Term) ), Terms).

% Expand exists(X, Formula) by trying each value that the equations of Formula leave for X.
witnessed(Scope, X, Formula, Term) :-
    must_be_fresh(X),
    (   witnesses(Formula, X, Scope, Expressions)
    ->  maplist(argument(Scope), Expressions, Items),
        instances(Items, Scope, formula, X, Formula, Terms),
        build(or, Terms, Term)
    ;   isolated(X, Formula, Solved),
        Solved \== Formula
    ->  witnessed(Scope, X, Solved, Term)
    ;   subsumes_term(exists(_, _), Formula),
        Formula = exists(Y, Inner),
        witnesses(Inner, Y, Scope, _)
    ->  witnessed(Scope, Y, exists(X, Inner), Term)
    ;   subsumes_term(exists(_, _, _), Formula)
    ->  Formula = exists(Y, Domain, Inner),
        quantified(or, Scope, Y, Domain, exists(X, Inner), Term)
    ;   Scope = scope(_, lint(_), _),
        holes(Formula, _, [_|_])
    ->  Term = unknown
    ;   refuse(no_equation(X))
    ).

% Formula holds only if X is one of Expressions.
witnesses(Formula, X, Scope, Expressions) :-
    compound(Formula),
    Formula =.. [Name|Arguments],
    witnesses(Name, Arguments, X, Scope, Expressions),
    !.

witnesses(Equals, [A, B], X, Scope, Expressions) :-
    memberchk(Equals, [=, ==, =:=]),
    member(Side-Other, [A-B, B-A]),
    is_closed(Other),
    (   Side == X
    ->  Expressions = [Other]
    ;   is_structure(Scope, Side),
        matches(Side, Other, X, Scope, Expressions)
    ).
witnesses(And, [A, B], X, Scope, Expressions) :-
    memberchk(And, [and, ',', &]),
    ( witnesses(A, X, Scope, Expressions) ; witnesses(B, X, Scope, Expressions) ).
witnesses(Or, Arguments, X, Scope, Expressions) :-
    memberchk(Or-Arguments, [or-[A, B], (;)-[A, B], if-[_, A, B]]),
    witnesses(A, X, Scope, Some),
    witnesses(B, X, Scope, Others),
    append(Some, Others, Expressions).
witnesses(exists, Arguments, X, Scope, Expressions) :-
    last(Arguments, Formula),
    witnesses(Formula, X, Scope, Expressions).
witnesses(in, [Y, Written], X, Scope, Expressions) :-
    Y == X,
    ground(Written),
    domain(Scope, Written, Domain),
    domain_items(Domain, Scope, Expressions).
witnesses(Name, [Y], X, Scope, Expressions) :-
    Y == X,
    Scope = scope(Theory, _, _),
    declared_name(Theory, predicate, Name, 1),
    domain_items(predicate(Name), Scope, Expressions).

% Each variable of Expression is bound by a quantifier within it.
is_closed(Expression) :-
    (   ground(Expression)
    ->  true
    ;   compound(Expression),
        \+ \+ ( ignore(( quantifier(Expression, X), X = bound )),
                forall(arg(_, Expression, Argument), is_closed(Argument))
              )
    ).

% Pattern, such as `fwd(X)`, equals Other only if X is one of Expressions.
matches(Pattern, Other, X, Scope, Expressions) :-
    (   \+ is_structure(Scope, Pattern)
    ->  solved(Pattern, Other, X, Expression),
        Expressions = [Expression]
    ;   arg(N, Pattern, Part),
        shares(Part, X),
        shapes(Scope, Other, Shapes),
        functor(Pattern, Name, Arity),
        findall(Argument, ( member(Shape, Shapes), functor(Shape, Name, Arity),
                            arg(N, Shape, Argument)
                          ),
                Arguments),
        maplist(part_matches(Part, X, Scope), Arguments, Lists),
        append(Lists, All),
        sort(All, Expressions)
    ).

part_matches(Part, X, Scope, Argument, Expressions) :-
    matches(Part, Argument, X, Scope, Expressions).

shapes(Scope, Expression, Shapes) :-
    (   is_structure(Scope, Expression)
    ->  Shapes = [Expression]
    ;   Scope = scope(Theory, _, _),
        expand(Scope, value, Expression, Term),
        \+ leaves(Term, [unknown|_]),
        possible_values(Theory, Term, Shapes),
        ( Term = value(_) ; \+ maplist(rational, Shapes) )
    ).

% Rewrite each linear equation in X as `X = Expression`.
isolated(X, Formula, Solved) :-
    (   subsumes_term(_ = _, Formula),
        Formula = (A = B),
        ( ground(B), solved(A, B, X, E) ; ground(A), solved(B, A, X, E) )
    ->  Solved = (X = E)
    ;   compound(Formula)
    ->  Formula =.. [Name|Parts],
        maplist(isolated(X), Parts, SolvedParts),
        Solved =.. [Name|SolvedParts]
    ;   Solved = Formula
    ).

solved(Side, Other, X, Other) :- var(Side), !, Side == X.
solved(A + B, Other, X, E) :- ground(B), solved(A, Other - B, X, E).
solved(A + B, Other, X, E) :- ground(A), solved(B, Other - A, X, E).
solved(A - B, Other, X, E) :- ground(B), solved(A, Other + B, X, E).
solved(A - B, Other, X, E) :- ground(A), solved(B, A - Other, X, E).
solved(A * B, Other, X, E) :- rational(A), A =\= 0, solved(B, Other / A, X, E).
solved(A * B, Other, X, E) :- rational(B), B =\= 0, solved(A, Other / B, X, E).
