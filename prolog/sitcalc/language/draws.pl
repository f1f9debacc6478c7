:- module(sitcalc_draws, []).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [member/2, same_length/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module(abbreviations, [unabbreviated/3]).
:- use_module(expand, [expand/4]).
:- use_module(terms, [leaves/2]).

/** <module> The forms of a Dist that are more than a name and numbers, and `pdf` and `cdf`
*/

sitcalc_expand:construct(pdf(Dist, X), Scope, _, apply(pdf, [D, At])) :-
    expand(Scope, dist, Dist, D),
    expand(Scope, value, X, At).
sitcalc_expand:construct(cdf(Dist, X), Scope, _, apply(cdf, [D, At])) :-
    expand(Scope, dist, Dist, D),
    expand(Scope, number, X, At).
sitcalc_expand:construct(categorical(Pairs), Scope, _, apply(categorical, Terms)) :-
    weighted(Pairs, Scope, value, Terms).
sitcalc_expand:construct(mixture(Pairs), Scope, Kind, apply(mixture, Terms)) :-
    ( Kind == outcome -> PartKind = outcome ; PartKind = dist ),
    weighted(Pairs, Scope, PartKind, Terms).
sitcalc_expand:construct(truncated(Dist, Low, High), Scope, _, apply(truncated, [D|Bounds])) :-
    expand(Scope, dist, Dist, D),
    maplist(bound(Scope), [Low, High], Bounds).
sitcalc_expand:construct(multivariate_normal(Means, Rows), Scope, _, Term) :-
    Term = apply(multivariate_normal, [apply(list, Mean), apply(list, Covariance)]),
    vector(Scope, Means, apply(list, Mean)),
    listed_items(Scope, Rows, Written),
    maplist(vector(Scope), Written, Covariance),
    (   (   Scope = scope(_, lint(_), _),
            leaves(Term, [unknown|_])
        ;   same_length(Mean, Covariance),
            forall(member(apply(list, Row), Covariance), same_length(Mean, Row))
        )
    ->  true
    ;   length(Mean, Count),
        refuse(not_square(Count))
    ).

vector(Scope, Written, apply(list, Terms)) :-
    listed_items(Scope, Written, Items),
    maplist(expand(Scope, number), Items, Terms).

listed_items(Scope, Written, Items) :-
    unabbreviated(Scope, Written, List),
    (   List == '$term'(unknown)
    ->  Items = [List]
    ;   is_list(List),
        List \== []
    ->  Items = List
    ;   refuse(not_vector(List))
    ).

weighted(Written, Scope, Kind, Terms) :-
    unabbreviated(Scope, Written, Pairs),
    (   Pairs == '$term'(unknown)
    ->  Terms = [unknown, unknown]
    ;   is_list(Pairs),
        Pairs \== []
    ->  foldl(weighted_pair(Scope, Kind), Pairs, Terms, [])
    ;   refuse(not_weighted(Pairs))
    ).

weighted_pair(Scope, Kind, Pair, [Weight, Term|Rest], Rest) :-
    (   subsumes_term(::(_, _), Pair)
    ->  Pair = ::(W, E),
        expand(Scope, number, W, Weight),
        expand(Scope, Kind, E, Term)
    ;   Pair == '$term'(unknown)
    ->  [Weight, Term] = [unknown, unknown]
    ;   refuse(not_weighted(Pair))
    ).

bound(Scope, Written, Term) :-
    unabbreviated(Scope, Written, Bound),
    (   Bound == inf
    ->  Term = apply(inf, [])
    ;   Bound == -inf
    ->  Term = apply(neg, [apply(inf, [])])
    ;   expand(Scope, number, Bound, Term)
    ).
