:- module(sitcalc_domains,
          [ domain/3,                   % +Scope, +Written, -Domain
            domain_values/3,            % +Scope, +Domain, -Values
            membership/4,               % +Scope, +X, +Domain, -Term
            quantified/6,               % +Operator, +Scope, +X, +Domain, +Expression, -Term
            witnessed/4,                % +Scope, +X, +Formula, -Term
            possible_values/3           % +Theory, +Term, -Values
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [append/2, append/3, last/2, member/2]).
:- use_module(enumerate, [listed/4, shares/2]).
:- use_module(expand, [expand/4, argument/3, is_structure/2, function/3]).
:- use_module(lookup, [look_up/5, unabbreviated/3, fluent_declaration/4]).
:- use_module(match, [holes/3, inspect/1, bare/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [quantifier/2]).
:- use_module(terms, [build/3, computed/3, leaves/2, part/2]).
:- use_module('../theory/theory', [axiom/4, axiom/5, declared_name/4]).

/** <module> Domains, and the quantifiers that range over them
*/

%!  domain(+Scope, +Written, -Domain) is det.
%   Domain is list(Expressions), between(LowTerm, HighTerm), predicate(Name), `integer`, `real`,
%   or `unknown` in a clause that is being checked.
domain(Scope, Written, Domain) :-
    unabbreviated(Scope, Written, Plain),
    (   nonvar(Plain),
        plain_domain(Plain, Scope, Found)
    ->  Domain = Found
    ;   refuse(not_domain(Plain, Scope))
    ).

plain_domain(Name, scope(Theory, _, _), predicate(Name)) :-
    atom(Name),
    declared_name(Theory, predicate, Name, 1).
plain_domain(Items, _, list(Items)) :- is_list(Items).
plain_domain(between(Low, High), Scope, between(From, To)) :-
    maplist(expand(Scope, number), [Low, High], [From, To]).
plain_domain(bool, _, list([false, true])).
plain_domain(integer, _, integer).
plain_domain(real, _, real).
plain_domain('$term'(unknown), _, unknown).

%!  membership(+Scope, +X, +Domain, -Term) is det.
membership(Scope, X, Written, Term) :-
    domain(Scope, Written, Domain),
    (   Domain = predicate(Name)
    ->  Goal =.. [Name, X],
        look_up(predicate, Goal, Scope, formula, Term)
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

% The items of a finite Domain, as expressions.
items(list(Items), _, Items).
items(predicate(Name), scope(Theory, _, _), Items) :-
    Goal =.. [Name, X],
    listed(Theory, X, Goal, Items).
items(between(value(Low), value(High)), _, Items) :-
    (   High - Low < 1 000 000
    ->  First is ceiling(Low),
        Last is floor(High),
        findall(Item, between(First, Last, Item), Items)
    ;   refuse(too_many(between(Low, High)))
    ).

%!  domain_values(+Scope, +Domain, -Values) is semidet.
%   Fails unless Domain is finite and its members are constants.
domain_values(Scope, Domain, Values) :-
    items(Domain, Scope, Items),
    maplist(expand(Scope, value), Items, Terms),
    maplist(known, Terms, Values).

known(value(Value), Value).

%!  quantified(+Operator, +Scope, +X, +Domain, +Expression, -Term) is det.
%   Term joins by `or`, `and` or `+` the instances of Expression for each X in Domain.
quantified(Operator, Scope, X, Written, Expression, Term) :-
    must_be_fresh(X),
    domain(Scope, Written, Domain),
    memberchk(Operator-Kind-Neutral, [or-formula-false, and-formula-true, (+)-number-0]),
    (   Scope = scope(_, lint(_), _),
        \+ memberchk(Domain, [integer, real])
    ->  instances([ '$term'(unknown) ], Scope, Kind, X, Expression, _),
        Term = unknown
    ;   items(Domain, Scope, Items)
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

% All that between(Low, High) can hold when its ends depend on the state.
ranging(between(Low, High), Scope, Items) :-
    inspect([Low, High]),
    Scope = scope(Theory, _, _),
    possible_values(Theory, Low, [Least|_]),
    possible_values(Theory, High, Highs),
    last(Highs, Most),
    items(between(value(Least), value(Most)), Scope, Items).

must_be_fresh(X) :-
    (   var(X)
    ->  true
    ;   refuse(not_variable(X))
    ).

instances(Items, Scope, Kind, X, Expression, Terms) :-
    findall(Term, ( member(X, Items), expand(Scope, Kind, Expression, Term) ), Terms).

%!  witnessed(+Scope, +X, +Formula, -Term) is det.
%   Expand exists(X, Formula) by trying each value that the equations of Formula leave for X.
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
    memberchk(And, [and, ',']),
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
    items(Domain, Scope, Expressions).
witnesses(Name, [Y], X, Scope, Expressions) :-
    Y == X,
    plain_domain(Name, Scope, predicate(Name)),
    items(predicate(Name), Scope, Expressions).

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

%!  possible_values(+Theory, +Term, -Values) is semidet.
%   An ordered set that has every value of Term, or every draw if it is a distribution.
possible_values(Theory, Labelled, Values) :-
    bare(Labelled, Term),
    values_of(Term, Theory, Found),
    !,
    sort(Found, Values).

values_of(value(Value), _, [Value]).
values_of(hidden(_, Values), _, Values) :- is_list(Values).
values_of(fault(_, _), _, []).
values_of(unknown, _, []).
values_of(part(Id), Theory, Values) :- part(Id, Term), possible_values(Theory, Term, Values).
values_of(fluent(F), Theory, Values) :-
    once(fluent_declaration(Theory, F, Written, _)),
    Written \== '$any',
    domain(scope(Theory, axiom, 0), Written, Domain),
    is_small(Domain),
    domain_values(scope(Theory, axiom, 0), Domain, Values).
values_of(apply(bernoulli, _), _, [false, true]).
values_of(apply(discrete_uniform, [Low, High]), _, Values) :-
    is_small(between(Low, High)),
    items(between(Low, High), _, Values).
values_of(apply(Operator, Arguments), Theory, Values) :-
    (   branches(Operator, Arguments, Branches)
    ->  maplist(possible_values(Theory), Branches, Lists),
        append(Lists, Values)
    ;   function(_, _, Operator),
        memberchk(Arguments, [[_], [_, _]]),
        maplist(possible_values(Theory), Arguments, Lists),
        findall(Operands, maplist(member, Operands, Lists), Tuples),
        maplist(computed(Operator), Tuples, Values)
    ).

is_small(Domain) :-
    (   Domain = between(Low, High)
    ->  Low = value(From),
        High = value(To),
        To - From =< 1000
    ;   true
    ).

branches(if, [_|Branches], Branches).
branches(categorical, Pairs, Branches) :- seconds(Pairs, Branches).
branches(mixture, Pairs, Branches) :- seconds(Pairs, Branches).
branches(case, [_|Rows], Branches) :- seconds(Rows, Branches).

seconds([], []).
seconds([Default], [Default]).
seconds([_, Second|Pairs], [Second|Seconds]) :-
    seconds(Pairs, Seconds).
