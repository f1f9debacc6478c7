:- module(sitcalc_domains,
          [ domain/3,                   % +Scope, +Written, -Domain
            domain_values/3,            % +Scope, +Domain, -Values
            possible_values/3,          % +Theory, +Term, -Values
            domain_items/3              % +Domain, +Scope, -Items
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module(abbreviations, [unabbreviated/3]).
:- use_module(enumerate, [listed/4]).
:- use_module(expand, [expand/4]).
:- use_module(fluents, [fluent_declaration/4]).
:- use_module(functions, [function/3]).
:- use_module(match, [bare/2]).
:- use_module(terms, [part/2]).
:- use_module(values, [computed/3]).

/** <module> Domains, and the values that a term can have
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

%!  domain_items(+Domain, +Scope, -Items) is semidet.
%   The items of a finite Domain, as expressions.
domain_items(list(Items), _, Items).
domain_items(predicate(Name), scope(Theory, _, _), Items) :-
    Goal =.. [Name, X],
    listed(Theory, X, Goal, Items).
domain_items(between(value(Low), value(High)), _, Items) :-
    (   High - Low < 1 000 000
    ->  First is ceiling(Low),
        Last is floor(High),
        findall(Item, between(First, Last, Item), Items)
    ;   refuse(too_many(between(Low, High)))
    ).

%!  domain_values(+Scope, +Domain, -Values) is semidet.
%   Fails unless Domain is finite and its members are constants.
domain_values(Scope, Domain, Values) :-
    domain_items(Domain, Scope, Items),
    maplist(expand(Scope, value), Items, Terms),
    maplist(known, Terms, Values).

known(value(Value), Value).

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
    domain_items(between(Low, High), _, Values).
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
