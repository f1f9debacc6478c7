:- module(sitcalc_golog_drawn,
          [ must_be_unused/3            % +Theory, +Action, +Rest
          ]).
:- use_module(library(lists), [member/2, prefix/2]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../regress/outcomes', [drawn_path/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(syntax, [with_variables/2]).

/** <module> The variables of a program that stand for what nature chooses

A step leaves the same program whatever its outcome is, so nothing binds such a variable. A later
test would bind it to suit itself. It may only be drawn again, as in the next round of a loop.
*/

%!  must_be_unused(+Theory, +Action, +Rest) is det.
%   Refuses if the program Rest needs the value of a variable that is left in Action.
must_be_unused(Theory, Action, Rest) :-
    (   uses_outcome(Theory, Action, Rest)
    ->  (   culprit(Theory, Action, Procedure)
        ->  refuse(outcome_used(Action, Procedure))
        ;   refuse(outcome_used(Action))
        )
    ;   true
    ).

uses_outcome(Theory, Action, Program) :-
    term_variables(Action, Variables),
    member(Variable, Variables),
    drawn_in(Theory, Action, Variable),
    uses(Program, Variable, Theory, []).

drawn_in(Theory, Action, Variable) :-
    once(( occurs_at(Action, Variable, Path), is_drawn(Theory, Action, Path) )).

% Called has the procedures that are being looked into, each with the places of Variable.
uses(Term, Variable, _, _) :- Term == Variable, !.
uses(Term, Variable, Theory, Called) :-
    compound(Term),
    (   declares(Theory, action, Term)
    ->  occurs_at(Term, Variable, Path),
        \+ is_drawn(Theory, Term, Path)
    ;   once(( arg(_, Term, Argument), uses(Argument, Variable, Theory, Called) )),
        (   procedure(Theory, Term, _, _)
        ->  call_uses(Term, Variable, Theory, Called)
        ;   true
        )
    ).

call_uses(Call, Variable, Theory, Called) :-
    functor(Call, Name, Arity),
    findall(N, ( arg(N, Call, Argument), once(occurs_at(Argument, Variable, _)) ), Places),
    \+ memberchk(Name/Arity-Places, Called),
    \+ \+ ( procedure(Theory, Call, Head, Body),
            Head = Call,
            ( nonvar(Variable) ; uses(Body, Variable, Theory, [Name/Arity-Places|Called]) )
          ).

% A clause for the name of Call, with both its program and its Prolog body in Body.
procedure(Theory, Call, Head, Program-Goals) :-
    declares(Theory, predicate, proc(_, _)),
    ( var(Call) -> true ; general(Call, Head) ),
    clause(Theory:proc(Head, Program), Goals).

occurs_at(Term, Variable, Path) :- subterm(Term, Path, Part), Part == Variable.

% The other arguments may be names that a `pi` has yet to replace.
is_drawn(Theory, Action, Path) :-
    general(Action, General),
    drawn_path(Theory, General, Drawn),
    prefix(Drawn, Path).

general(Term, General) :- functor(Term, Name, Arity), functor(General, Name, Arity).

% What is left of a program does not say which procedure it came from.
culprit(Theory, Action, Name/Arity) :-
    procedure(Theory, _, Head, Written-_),
    callable(Head),
    with_variables(Written, Program),
    subterm(Program, _, Part),
    compound(Part),
    general(Action, General),
    subsumes_term(General, Part),
    uses_outcome(Theory, Part, Program),
    functor(Head, Name, Arity).
