:- module(sitcalc_answers,
          [ answer/5,                   % +Theory, +Head, +Kind, -Expression, -Answer
            agreed/4                    % +Answers, +Subject, +Default, -Axiom
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module('../language/decisions', [decide/3]).
:- use_module('../language/distributions', [is_distribution/1]).
:- use_module('../language/expand', [expand_axiom/5]).
:- use_module('../language/match', [applies/4]).
:- use_module('../language/terms', [build/3]).
:- autoload(simplify, [rearranged/2]).
:- use_module('../language/language', []).

/** <module> One answer out of all the axioms that apply

An answer is answer(Tests, Axiom). An axiom is axiom(Term, Name, Place), with a Name such as `ssa`.
*/

%!  answer(+Theory, +Head, +Kind, -Expression, -Answer) is nondet.
%   Head applies, and its Expression expands as Kind.
answer(Theory, Head, Kind, Expression, answer(Tests, axiom(Term, Name, Place))) :-
    applies(Theory, Head, Tests, Place),
    functor(Head, Name, _),
    expand_axiom(Theory, Kind, Expression, Place, Term).

%!  agreed(+Answers, +Subject, +Default, -Axiom) is semidet.
%   Fails if there are no Answers. Two that differ in all worlds are an error, and two that differ
%   in some are a fault in those. Default is the term for worlds in which none applies.
agreed([answer([], Axiom)], _, _, Axiom) :- !.
agreed(Answers, Subject, Default, axiom(Term, Name, Place)) :-
    Answers = [answer(_, axiom(_, Name, Place))|_],
    findall(Clash, clash(Answers, Subject, Clash), Clashes),
    maplist(row, Answers, Rows),
    append(Clashes, Rows, All),
    decide(All, Default, Term).

row(answer(Tests, axiom(Term, _, _)), Tests-Term).

clash(Answers, Subject, [Both]-fault(disagree(Name, Subject, First, Second), [])) :-
    append(_, [answer(Tests1, axiom(A, _, First))|Later], Answers),
    member(answer(Tests2, axiom(B, Name, Second)), Later),
    A \== B,
    append(Tests1, Tests2, Tests),
    \+ exclusive(Tests),
    \+ rearranged(A, B),
    (   Tests == []
    ->  throw(sitcalc(Second, disagree(Name, Subject, First, Second)))
    ;   ( is_distribution(A) ; is_distribution(B) )
    ->  build(and, Tests, Both)
    ;   build(\=, [A, B], Differ),
        append(Tests, [Differ], Conditions),
        build(and, Conditions, Both)
    ).

exclusive(Tests) :-
    member(apply(=, [Key, value(A)]), Tests),
    (   member(apply(=, [Key, value(B)]), Tests),
        A \== B
    ;   memberchk(apply(not, [apply(=, [Key, value(A)])]), Tests)
    ).
