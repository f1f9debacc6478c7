:- module(sitcalc_enumerate,
          [ solutions/4,                % +Theory, +Open, +Goal, -Instances
            some_solutions/5,           % +Theory, +Open, +Goal, +Count, -Instances
            listed/4,                   % +Theory, +Open, +Goal, -Instances
            shares/2,                   % +Goal, +Open
            logical/1,                  % +Goal
            mentioned/2                 % +Theory, +Name
          ]).
:- use_module(library(lists), [list_to_set/2, member/2]).
:- use_module('../theory/memo', [remembered/4]).
:- use_module('../theory/names', [name_in/2, own_head/2, is_written/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [axiom_head/1, declares/3, declared_name/4]).

/** <module> Listing the solutions of a goal, where that is sound

Calling `free(X) :- \+ wall(X)` with X unbound does not list the free cells. So a goal is run with
its unknowns open only through steps that are logical. A goal that shares no variable with the
unknowns runs just as it would if they were given, and is left to Prolog.
*/

%!  solutions(+Theory, +Open, +Goal, -Instances) is semidet.
%   Instances are the distinct instances of Open for which Goal holds, perhaps with variables left.
%   Fails if they cannot be told for sure, or are too many.
solutions(Theory, Open, Goal, Instances) :-
    bounded(findall(Open, solve(Goal, Theory, Open, 0), Found), 3 000 000, Found, Instances).

%!  some_solutions(+Theory, +Open, +Goal, +Count, -Instances) is semidet.
%   The first Count of them, if they come quickly.
some_solutions(Theory, Open, Goal, Count, Instances) :-
    bounded(once(findnsols(Count, Open, solve(Goal, Theory, Open, 0), Found)), 100 000,
            Found, Instances).

bounded(Search, Budget, Found, Instances) :-
    catch(call_with_inference_limit(Search, Budget, Result), Exception, give_up(Exception)),
    Result \== inference_limit_exceeded,
    exact(Found, Exact),
    list_to_set(Exact, Instances).

give_up(Exception) :-
    \+ memberchk(Exception, [unlisted, error(instantiation_error, _), error(resource_error(_), _)]),
    throw(Exception).

%!  listed(+Theory, +Open, +Goal, -Instances) is semidet.
%   As solutions/4, but each instance is ground, and the answer is remembered.
listed(Theory, Open, Goal, Instances) :-
    remembered(Theory, listed(Open, Goal), ground_solutions(Theory, Open, Goal), Instances),
    Instances \== unlisted.

ground_solutions(Theory, Open, Goal, Instances) :-
    (   solutions(Theory, Open, Goal, Found),
        ground(Found)
    ->  Instances = Found
    ;   Instances = unlisted
    ).

solve(Goal, _, _, _) :- var(Goal), !, throw(unlisted).
solve(true, _, _, _) :- !.
solve(!, _, _, _) :- !, throw(unlisted).
solve((A, B), Theory, Open, Depth) :-
    !,
    solve(A, Theory, Open, Depth),
    solve(B, Theory, Open, Depth).
solve((If -> Then ; Else), Theory, Open, Depth) :-
    !,
    (   shares(If, Open)
    ->  throw(unlisted)
    ;   Theory:If
    ->  solve(Then, Theory, Open, Depth)
    ;   solve(Else, Theory, Open, Depth)
    ).
solve((A ; B), Theory, Open, Depth) :-
    !,
    (   A = (_ *-> _)
    ->  throw(unlisted)
    ;   member(Either, [A, B]),
        solve(Either, Theory, Open, Depth)
    ).
solve(Goal, Theory, Open, _) :-
    \+ shares(Goal, Open),
    !,
    Theory:Goal.
solve(Goal, Theory, Open, Depth) :-
    ( declares(Theory, predicate, Goal) ; axiom_head(Goal) ),
    !,
    (   Depth < 1000
    ->  Deeper is Depth + 1
    ;   throw(unlisted)
    ),
    clause(Theory:Goal, Body),
    solve(Body, Theory, Open, Deeper).
solve(Goal, Theory, _, _) :-
    (   logical(Goal)
    ->  Theory:Goal
    ;   throw(unlisted)
    ).

%!  shares(+Goal, +Open) is semidet.
%   Goal has one of the variables of Open.
shares(Goal, Open) :-
    term_variables(Goal, Variables),
    Variables \== [],
    term_variables(Open, Unknowns),
    member(Variable, Variables),
    member(Unknown, Unknowns),
    Variable == Unknown,
    !.

%!  logical(+Goal) is semidet.
%   The built-in Goal lists just the instances of itself that would succeed.
logical(_ = _).
logical(_ is Expression) :- ground(Expression).
logical(between(Low, High, _)) :- integer(Low), integer(High), High - Low < 500 000.
logical(succ(_, _)).
logical(plus(_, _, _)).
logical(_ =.. _).
logical(member(_, List)) :- is_list(List).
logical(nth0(_, List, _)) :- is_list(List).
logical(nth1(_, List, _)) :- is_list(List).
logical(nextto(_, _, List)) :- is_list(List).
logical(select(_, List, _)) :- is_list(List).
logical(append(_, _, List)) :- is_list(List).
logical(numlist(Low, High, _)) :- ground(Low-High).
logical(atom_concat(A, B, _)) :- ground(A-B).
logical(atomic_list_concat(Parts, _)) :- ground(Parts).
logical(atomic_list_concat(Parts, Separator, _)) :- ground(Parts-Separator).
logical(format(atom(_), Format, Arguments)) :- ground(Format-Arguments).

%!  mentioned(+Theory, +Name) is semidet.
%   Name is in a clause of the theory, or a body makes it, as atom_concat/3 can.
mentioned(Theory, Name) :-
    (   is_written(Theory, Name)
    ->  true
    ;   remembered(Theory, made_names, made_names(Theory), Names),
        memberchk(Name, Names)
    ).

made_names(Theory, Names) :-
    findall(Name, ( made(Theory, Instances), name_in(Instances, Name) ), Found),
    sort(Found, Names).

made(Theory, Instances) :-
    own_head(Theory, Head),
    ( axiom_head(Head) -> true ; \+ declared_name(Theory, option, extended, 0) ),
    clause(Theory:Head, Body),
    Body \== true,
    catch(solutions(Theory, Head, Body, Instances), error(_, _), fail).
