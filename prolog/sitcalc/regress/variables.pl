:- module(sitcalc_variables,
          [ at_step/3,                  % +K, +Term, -Placed
            numbered/4,                 % +Prefix, +K, +N, -Name
            settle/6,                   % +Time, +Room0, +Claims, -Room, -Open, -Settled
            awaken/3,                   % +Time, +Claims0, -Claims
            waiting/2                   % ?Time, ?Claim
          ]).
:- use_module(library(apply), [maplist/3, partition/4]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../language/terms', [subterms/4, size/3, part/2]).
:- use_module(regress, [regress_term/3, claim/3]).
:- use_module(simplify, [simplified/3]).

/** <module> The variables of a regressed formula, which keep it short

Substitution can double a term at each action. So a large claim is settled: its fluents become
variables, `exists(H1, H1 = h and ...)`, and only their short definitions are regressed further.
*/

%!  waiting(?Time, ?Claim) is nondet.
%   Claim defines a variable in the state after Time actions, which regression has yet to reach.
:- thread_local waiting/2.

%!  at_step(+K, +Term, -Placed) is det.
%   A term of the rule for action K, or of the query, as a term of the derivation. Its hidden values
%   become that action's own. Parts and after/2 become variables, whose definitions wait their turn.
at_step(K, Term, Placed) :-
    Time is K - 1,
    placed_at(Time, K, Term, Placed).

placed_at(_, K, hidden(Outcome, _), hidden(Name, any)) :-
    !,
    atom_concat('_', Digits, Outcome),
    atom_number(Digits, N),
    numbered('_Y', K, N, Name).
placed_at(Time, K, part(Id), Variable) :-
    !,
    part(Id, Term),
    named(Time, K, part(Id), Term, Variable).
placed_at(_, K, apply(after, [Count, Term]), Variable) :-
    !,
    (   Count = value(Time), integer(Time), 0 =< Time, Time < K
    ->  variant_sha1(Term, Hash),
        named(Time, K, after(Hash), Term, Variable)
    ;   Last is K - 1,
        refuse(after_what('$term'(Count), Last))
    ).
placed_at(Time, K, Term, Placed) :-
    (   subterms(Term, Arguments, Twin, Terms)
    ->  maplist(placed_at(Time, K), Arguments, Terms),
        (   Twin = apply(Operator, Terms)
        ->  simplified(Operator, Terms, Placed)
        ;   Placed = Twin
        )
    ;   Placed = Term
    ).

%!  numbered(+Prefix, +K, +N, -Name) is det.
%   The name of the Nth hidden value of action K.
numbered(Prefix, K, 1, Name) :- !, atom_concat(Prefix, K, Name).
numbered(Prefix, K, N, Name) :- atomic_list_concat([Prefix, K, '_', N], Name).

% The variable for Written in the state after Time actions. Python picks a name from What.
named(Time, K, What, Written, hidden(Name, any)) :-
    format(atom(Name), "_~d ~d ~q", [Time, K, What]),
    memoized(variable(Name), defined(Time, K, Name, Written), _).

defined(Time, K, Name, Written, Name) :-
    placed_at(Time, K, Written, Term),
    claim(named(Name), Term, Claim),
    assertz(waiting(Time, Claim)).

%!  awaken(+Time, +Claims0, -Claims) is det.
%   Add the definitions that have waited for Time.
awaken(Time, Claims0, Claims) :-
    findall(Claim, retract(waiting(Time, Claim)), Due),
    append(Claims0, Due, Claims).

%!  settle(+Time, +Room0, +Claims, -Room, -Open, -Settled) is det.
%   The formula and the preconditions stay open while they are short. The other claims are settled
%   together once there are more than Room0, or each would be regressed through the whole history.
settle(Time, Room0, [Formula0, Possible0|Others], Room, Claims, Settled) :-
    (   length(Others, Count),
        Count > Room0
    ->  Due-Open = Others-[]
    ;   partition(is_large, Others, Due, Open)
    ),
    (   is_large(Possible0)
    ->  Possible = claim(possible, value(true), []),
        maplist(settled(Time), [Possible0|Due], Settled)
    ;   Possible = Possible0,
        maplist(settled(Time), Due, Settled)
    ),
    (   is_large(Formula0)
    ->  settled(Time, Formula0, Formula)
    ;   Formula = Formula0
    ),
    awaken(Time, [Formula, Possible|Open], Claims),
    (   Open == []
    ->  length(Claims, Kept),
        Room is 8 + 2 * Kept
    ;   Room = Room0
    ).

is_large(claim(_, Term, Fluents)) :-
    Fluents \== [],
    length(Fluents, Count),
    size(Term, 0, Size),
    Size > 40 + 4 * Count.
is_large(claim(possible, apply(and, Terms), _)) :-
    length(Terms, Count),
    Count > 40.

settled(Time, claim(Role, Term, Fluents), claim(Role, Closed, [])) :-
    findall(F-Name, ( member(F, Fluents), named(Time, 0, F, fluent(F), Name) ), Values),
    regress_term(action(Values, value(true), []), Term, Closed).
