:- module(sitcalc_terms,
          [ build/3,                    % +Operator, +Arguments, -Term
            subterms/4,                 % ?Term, ?Arguments, ?Twin, ?TwinArguments
            leaves/2,                   % +Term, -Variables
            size/3,                     % +Term, +Size0, -Size
            share/2,                    % +Term, -Shared
            part/2,                     % ?Id, ?Term
            forget_parts/0
          ]).
:- use_module(library(apply), [exclude/3, foldl/4]).
:- use_module(library(lists), [append/3]).
:- use_module('../theory/memo', [memoized/3, forget_memos/0]).
:- use_module(distributions, [is_distribution/1]).
:- use_module(values, [computed/3]).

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

:- thread_local part/2.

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
    ->  leaves_in(Arguments, Found, Rest)
    ;   Found = [Term|Rest]
    ).

% Most of a table is values, so they are passed over here.
leaves_in([], Rest, Rest).
leaves_in([Term|Terms], Found, Rest) :-
    (   Term = value(_)
    ->  Middle = Found
    ;   leaves(Term, Found, Middle)
    ),
    leaves_in(Terms, Middle, Rest).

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
    (   \+ is_distribution(Term),
        size(Term, 0, Size),
        Size > 40
    ->  memoized(share(Term), new_part(Term), Shared)
    ;   Shared = Term
    ).

new_part(Term, part(Id)) :-
    flag(sitcalc_part, Id, Id + 1),
    assertz(part(Id, Term)).

%!  forget_parts is det.
forget_parts :-
    retractall(part(_, _)),
    forget_memos.
