:- module(sitcalc_fluents,
          [ fluent_declaration/4,       % +Theory, +Fluent, -Domain, -Place
            fluent_instances/3          % +Theory, +Pattern, -Fluents
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, list_to_set/2]).
:- use_module('../theory/problems', [at/2]).
:- use_module('../theory/theory', [axiom/4]).
:- use_module(enumerate, [listed/4]).

/** <module> The fluents that a theory declares
*/

%!  fluent_declaration(+Theory, +Fluent, -Domain, -Place) is semidet.
%   Of several declarations of the ground Fluent, one with a Domain counts.
fluent_declaration(Theory, F, Domain, Place) :-
    (   axiom(Theory, fluent(F, Domain), Body, Place),
        Domain \== '$any'
    ;   Domain = '$any',
        axiom(Theory, fluent(F, Domain), Body, Place)
    ),
    (   Body == true
    ->  true
    ;   at(Place, Theory:Body)
    ),
    !.

%!  fluent_instances(+Theory, +Pattern, -Fluents) is semidet.
%   Fails if the fluents that match Pattern cannot be listed.
fluent_instances(Theory, Pattern, Fluents) :-
    findall(Pattern-Body-Place, axiom(Theory, fluent(Pattern, _), Body, Place), Clauses),
    maplist(declared_instances(Theory), Clauses, Lists),
    append(Lists, All),
    list_to_set(All, Fluents).

declared_instances(_, F-true-_, [F]) :- !, ground(F).
declared_instances(Theory, F-Body-Place, Fluents) :-
    at(Place, listed(Theory, F, Body, Fluents)).
