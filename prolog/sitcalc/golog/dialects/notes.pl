:- module(sitcalc_notes,
          [ note/2,                     % +Theory, +Fact
            noted/2,                    % +Theory, ?Fact
            own/2                       % +Goal, -Renamed
          ]).

/** <module> What the translation of a dialect has found out

Facts are noted while a theory loads, and never change afterwards.

| fact | meaning |
|---|---|
| dialect(Name) | `reiter` or `indigolog`. stGolog's and DT-Golog's are Reiter's with more axioms. |
| interpreter(Name) | The column of styles.pl that programs follow. |
| native(Head, Place) | A clause of the theory language stands among the others. |
| procedure(Body, Place) | A clause of proc/2, in any theory. |
| fluent(F) | The dialect declares F. |
| passed_over(Item) | A directive that is not run, or an interpreter that is not there. |
| unread(Name/Arity, Queries, Place) | An axiom that we give no meaning, and what it could change. |
| built_in_action(Action) | IndiGolog's interpreter would declare Action. |
| environment(Name/Arity, Place) | The plain interpreter would call this predicate. |
| after(Action, Before, Later) | Reiter's: Later is do(Action, Before), or result/2. |
| initial(S) | Reiter's: the constant S is an initial situation. |
| start(at(S)), start(init) | Reiter's: histories start from S, or from those of init/1. |
| relation(Atom, S, Goal, Kind, Place) | Reiter's: Goal says that Atom holds in S. See reiter.pl. |
| function(Function, Value, Atom) | Reiter's: Atom may be read as Function = Value. |
| looks_back(Name/Arity) | Reiter's: the predicate needs more of the past than the last action. |
| mentions(Name/Arity) | Reiter's: some clause has such a term. |
*/

%!  note(+Theory, +Fact) is det.
note(Theory, Fact) :-
    assertz(Theory:'$noted'(Fact)).

%!  noted(+Theory, ?Fact) is nondet.
noted(Theory, Fact) :-
    Theory:'$noted'(Fact).

%!  own(+Goal, -Renamed) is det.
%   The name for a predicate of a dialect, such as poss/2, that the theory language uses too.
own(Goal, Renamed) :-
    Goal =.. [Name|Arguments],
    atom_concat('own ', Name, Own),
    Renamed =.. [Own|Arguments].
