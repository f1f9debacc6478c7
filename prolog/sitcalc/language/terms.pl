:- module(sitcalc_terms,
          [ build/3,                    % +Operator, +Arguments, -Term
            computed/3,                 % +Operator, +Values, -Value
            decide/3,                   % +Rows, +Default, -Term
            subterms/4,                 % ?Term, ?Arguments, ?Twin, ?TwinArguments
            leaves/2,                   % +Term, -Variables
            size/3,                     % +Term, +Size0, -Size
            share/2,                    % +Term, -Shared
            part/2,                     % ?Id, ?Term
            memoized/3,                 % +Key, :Compute, -Term
            forget_parts/0,
            distribution/2,             % ?Name, ?Arity
            is_distribution/1           % +Term
          ]).
:- use_module(library(apply), [exclude/3, foldl/4, maplist/2, maplist/3]).
:- use_module(library(lists),
              [append/3, max_list/2, member/2, min_list/2, sum_list/2]).
:- use_module(library(pairs), [group_pairs_by_key/2]).

/** <module> The internal form

Every expression and formula is expanded to a ground term of these kinds:

    value(V)                 a rational, a symbol or a compound constant
    fluent(F)                the value of a ground fluent
    parameter(Name)
    slot(N)                  a number in an action, left open
    hidden(Name, Values)     an outcome that the agent does not see; Values is a list or `any`
    apply(Operator, Terms)   an operator of Python's table, or a distribution
    call(Name, Terms)        a predicate or table that can only be run, on the values of Terms
    fault(Problem, Terms)    no value; `{}` in the message stands for each of Terms
    part(Id)                 a large term that may occur many times; see share/2
    unknown                  any term at all, while a clause is being checked
*/

:- meta_predicate memoized(+, 1, -).
:- thread_local part/2, memo/3.

%!  build(+Operator, +Arguments, -Term) is det.
%   Term is the application, with what is known folded.
build(Operator, Arguments, Term) :-
    (   values(Arguments, Values),
        computed(Operator, Values, Value)
    ->  Term = value(Value)
    ;   shortcut(Operator, Arguments, Simpler)
    ->  Term = Simpler
    ;   Term = apply(Operator, Arguments)
    ).

values([], []).
values([value(Value)|Terms], [Value|Values]) :-
    values(Terms, Values).

shortcut(and, Terms, Term) :- junction(and, value(true), value(false), Terms, Term).
shortcut(or, Terms, Term) :- junction(or, value(false), value(true), Terms, Term).
shortcut(not, [apply(not, [Term])], Term).
shortcut(if, [value(true), Then, _], Then).
shortcut(if, [value(false), _, Else], Else).
shortcut(if, [_, Same, Same], Same).
shortcut(=, [Same, Same], value(true)) :- \+ leaves(Same, [unknown|_]).
shortcut(=, [part(Id), Term], value(true)) :- part(Id, Term).
shortcut(case, [_, Default], Default).
shortcut(case, [value(Key)|Rows], Term) :- selected(Rows, value(Key), Term).

junction(Operator, Neutral, Decisive, Terms, Term) :-
    foldl(operands(Operator), Terms, Flat, []),
    exclude(==(Neutral), Flat, Operands),
    (   memberchk(Decisive, Operands)
    ->  Term = Decisive
    ;   Operands == []
    ->  Term = Neutral
    ;   Operands = [Term]
    ->  true
    ;   Term = apply(Operator, Operands)
    ).

operands(Operator, apply(Operator, Terms), Flat, Rest) :- !, append(Terms, Rest, Flat).
operands(_, Term, [Term|Rest], Rest).

selected([Default], _, Default).
selected([Match, Result|Rows], Key, Term) :-
    (   Match == Key
    ->  Term = Result
    ;   selected(Rows, Key, Term)
    ).

%!  computed(+Operator, +Values, -Value) is semidet.
%   Fails unless the value is surely a rational or a truth value. Python does the rest.
computed(=, [A, B], Truth) :- !, truth(A == B, Truth).
computed(\=, [A, B], Truth) :- !, truth(A \== B, Truth).
computed(in, [X|Members], Truth) :- !, truth(memberchk(X, Members), Truth).
computed(integer, [X], Truth) :- !, truth(integer(X), Truth).
computed(number, [X], Truth) :- !, truth(rational(X), Truth).
computed(not, [A], Truth) :- !, memberchk(A-Truth, [true-false, false-true]).
computed(Operator, Numbers, Value) :-
    maplist(rational, Numbers),
    arithmetic(Operator, Numbers, Value).

arithmetic(+, Xs, Sum) :- sum_list(Xs, Sum).
arithmetic(*, Xs, Product) :- foldl(times, Xs, 1, Product).
arithmetic(-, [X, Y], Z) :- Z is X - Y.
arithmetic(neg, [X], Z) :- Z is -X.
arithmetic(/, [X, Y], Z) :- Y =\= 0, Z is X rdiv Y.
arithmetic(//, [X, Y], Z) :- Y =\= 0, Z is floor(X rdiv Y).
arithmetic(mod, [X, Y], Z) :- Y =\= 0, Z is X - Y * floor(X rdiv Y).
arithmetic(**, [X, N], Z) :-
    integer(N),
    abs(N) * msb(max(abs(numerator(X)), denominator(X))) < 100 000,
    (   N >= 0
    ->  Z is X^N
    ;   X =\= 0,
        Z is 1 rdiv X^(-N)
    ).
arithmetic(abs, [X], Z) :- Z is abs(X).
arithmetic(min, Xs, Z) :- min_list(Xs, Z).
arithmetic(max, Xs, Z) :- max_list(Xs, Z).
arithmetic(floor, [X], Z) :- Z is floor(X).
arithmetic(ceiling, [X], Z) :- Z is ceiling(X).
arithmetic(round, [X], Z) :- Z is sign(X) * floor(abs(X) + 1r2).
arithmetic(sign, [X], Z) :- Z is sign(X).
arithmetic(<, [X, Y], Truth) :- truth(X < Y, Truth).
arithmetic(=<, [X, Y], Truth) :- truth(X =< Y, Truth).
arithmetic(>, [X, Y], Truth) :- truth(X > Y, Truth).
arithmetic(>=, [X, Y], Truth) :- truth(X >= Y, Truth).
arithmetic(between, [X, Low, High], Truth) :- integer(X), truth((Low =< X, X =< High), Truth).

times(X, Y, Z) :- Z is X * Y.

truth(Goal, Truth) :-
    (   Goal
    ->  Truth = true
    ;   Truth = false
    ).

%!  decide(+Rows, +Default, -Term) is det.
%   Rows are pairs Tests-Result, and Term is the Result of the first row whose Tests all hold.
%   Neighbours that compare one key with constants become one `case`, or one `in`.
decide([], Default, Default).
decide([Tests-Result|Rows], Default, Term) :-
    (   Tests == []
    ->  Term = Result
    ;   Tests = [apply(=, [Key, value(_)])|_]
    ->  keyed([Tests-Result|Rows], Key, Keyed, Others),
        decide(Others, Default, Otherwise),
        keysort(Keyed, Sorted),
        group_pairs_by_key(Sorted, Groups),
        foldl(branch(Otherwise), Groups, Branches, [Otherwise]),
        cases(Key, Branches, Term)
    ;   build(and, Tests, Condition),
        decide(Rows, Default, Otherwise),
        build(if, [Condition, Result, Otherwise], Term)
    ).

keyed([[apply(=, [Key, value(V)])|Tests]-Result|Rows], Key, [V-(Tests-Result)|Keyed], Others) :-
    !,
    keyed(Rows, Key, Keyed, Others).
keyed(Others, _, [], Others).

branch(Otherwise, Value-Rows, Branches, Rest) :-
    decide(Rows, Otherwise, Term),
    (   Term == Otherwise
    ->  Branches = Rest
    ;   Branches = [value(Value), Term|Rest]
    ).

cases(Key, Branches, Term) :-
    (   members(Branches, Members),
        Members \== []
    ->  build(in, [Key|Members], Term)
    ;   Branches = [Match, Then, Else]
    ->  build(if, [apply(=, [Key, Match]), Then, Else], Term)
    ;   build(case, [Key|Branches], Term)
    ).

members([value(false)], []).
members([Member, value(true)|Branches], [Member|Members]) :-
    members(Branches, Members).

%!  subterms(?Term, ?Arguments, ?Twin, ?TwinArguments) is semidet.
%   Term has Arguments, and Twin is the same but for having TwinArguments.
subterms(apply(Operator, Xs), Xs, apply(Operator, Ys), Ys).
subterms(call(Name, Xs), Xs, call(Name, Ys), Ys).
subterms(fault(Problem, Xs), Xs, fault(Problem, Ys), Ys).

%!  leaves(+Term, -Variables) is det.
%   The ordered set of the fluents, parameters, slots and hidden values that Term mentions.
leaves(Term, Variables) :-
    leaves(Term, Found, []),
    sort(Found, Variables).

leaves(value(_), Rest, Rest) :- !.
leaves(part(Id), Found, Rest) :-
    part(Id, Term),
    !,
    memoized(leaves(Id), leaves(Term), Variables),
    append(Variables, Rest, Found).
leaves(Term, Found, Rest) :-
    (   subterms(Term, Arguments, _, _)
    ->  foldl(leaves, Arguments, Found, Rest)
    ;   Found = [Term|Rest]
    ).

%!  size(+Term, +Size0, -Size) is det.
%   Add the number of nodes of Term, where a part is one node.
size(Term, Size0, Size) :-
    Size1 is Size0 + 1,
    (   subterms(Term, Arguments, _, _)
    ->  foldl(size, Arguments, Size1, Size)
    ;   Size = Size1
    ).

%!  share(+Term, -Shared) is det.
%   Name a large Term that is about to be copied, or nested abbreviations would grow exponentially.
%   Parts are numbered after those that they mention, and last until forget_parts/0.
share(Term, Shared) :-
    (   size(Term, 0, Size),
        Size > 40,
        \+ is_distribution(Term)
    ->  memoized(share(Term), new_part(Term), Shared)
    ;   Shared = Term
    ).

new_part(Term, part(Id)) :-
    flag(sitcalc_part, Id, Id + 1),
    assertz(part(Id, Term)).

%!  memoized(+Key, :Compute, -Term) is det.
%   call(Compute, Term), once for each ground Key until forget_parts/0.
memoized(Key, Compute, Term) :-
    term_hash(Key, Hash),
    (   memo(Hash, Key, Known)
    ->  true
    ;   once(call(Compute, Known)),
        assertz(memo(Hash, Key, Known))
    ),
    Term = Known.

%!  forget_parts is det.
forget_parts :-
    retractall(part(_, _)),
    retractall(memo(_, _, _)).

%!  distribution(?Name, ?Arity) is nondet.
distribution(uniform, 2).
distribution(normal, 2).
distribution(exponential, 1).
distribution(gamma, 2).
distribution(beta, 2).
distribution(laplace, 2).
distribution(discrete_uniform, 2).
distribution(bernoulli, 1).
distribution(binomial, 2).
distribution(poisson, 1).
distribution(categorical, 1).
distribution(mixture, 1).
distribution(truncated, 3).

%!  is_distribution(+Term) is semidet.
%   Term is random in some branch, and not a plain expression.
is_distribution(apply(Operator, Arguments)) :-
    (   distribution(Operator, _)
    ->  true
    ;   memberchk(Operator, [if, case]),
        member(Argument, Arguments),
        is_distribution(Argument)
    ->  true
    ).
