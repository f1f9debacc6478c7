:- module(sitcalc_styles,
          [ style/2,                    % +Theory, -Style
            convention/3,               % +Style, +Topic, ?Convention
            unsupported/2               % ?Construct, ?Reason
          ]).
:- use_module(library(lists), [member/2]).
:- use_module('dialects/notes', [noted/2]).

/** <module> Where Golog's interpreters differ

They agree on what most programs may do, but not on the order of trying, nor on a few corners. A
style is a column of the table: the theory language's own, Reiter's `do`, DT-Golog's `bestDo`, and
the plain and the current interpreter of IndiGolog.
*/

%!  style(+Theory, -Style) is det.
style(Theory, Style) :-
    (   noted(Theory, interpreter(Name))
    ->  true
    ;   Name = native
    ),
    arg(Style, columns(native, reiter, dtgolog, plain, current), Name),
    !.

%!  convention(+Style, +Topic, ?Convention) is semidet.
convention(Style, Topic, Convention) :-
    differences(Topic, Row),
    arg(Style, Row, Convention).

%                        native    reiter    dtgolog   plain     current
% Whether a program that may stop or go on tries stopping `first`, `last`, or in the order written:
% in a search, in a run without one, and as the first part of a sequence.
differences(offline,   r(written,  written,  written,  first,    first)).
differences(online,    r(written,  written,  written,  last,     first)).
differences(sequence,  r(written,  written,  written,  last,     first)).
% Whether `star` first tries a round after which it is over.
differences(star,      r(repeats,  repeats,  repeats,  repeats,  leaves)).
% Which solutions of a condition with variables count: for `?`, for a step of `if`, for the Final of
% `if`, and for `while`. With `both`, the negation's solutions count too.
differences(test,      r(each,     each,     one,      each,     each)).
differences(if,        r(each,     both,     one,      one,      one)).
differences(if_final,  r(each,     both,     one,      one,      each)).
differences(while,     r(each,     both,     one,      each,     each)).
% Whether a loop whose condition holds may stop if its body may.
differences(loop,      r(goes_on,  goes_on,  goes_on,  may_stop, may_stop)).
% Which instances of an action with variables count, which clauses of a procedure, and which values
% of a Domain for the Final of `pi`.
differences(action,    r(each,     each,     one,      each,     each)).
differences(procedure, r(each,     each,     one,      each,     one)).
differences(pi_final,  r(each,     each,     each,     each,     one)).
% Which steps of the program with priority a policy may take. A run or a plan takes the first.
differences(priority,  r(each,     each,     each,     one,      one)).
% Whether `pconc` may stop just after a test in its second program.
differences(pconc,     r(may_stop, may_stop, may_stop, may_stop, goes_on)).
% search/2 is search/1, or takes one path and needs one step.
differences(message,   r(ignored,  ignored,  ignored,  ignored,  commits)).
% Interrupts run within their construct, or between start_interrupts and stop_interrupts.
differences(interrupt, r(scoped,   scoped,   scoped,   switched, counted)).

%!  unsupported(?Construct, ?Reason) is nondet.
%   Some interpreter gives a meaning to Construct, a Name/Arity, and we do not.
unsupported(Construct, Reason) :-
    constructs(Reason, Constructs),
    member(Construct, Constructs).

% That is pi/3 as pi(r(X), Domain, Program).
constructs(random, [rndet/2, rconc/1, rconc/2, rpi/2, rpi/3, pi/3]).
constructs(branches, [branch/1, searchc/1, searchc/2, wscp/2, wscp/3, wscp/4, case/2]).
constructs(environment, [wait/0, wait_exog/0, sim/1, exogint/2, time/2, ttime/2]).
constructs(control, [commit/0, abort/0, abort/1, atomic/1, sync/1, achieve/1, (??)/1]).
