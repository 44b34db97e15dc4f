package tokens

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// RevokeFound revokes each token that was found in a text. One that is dead already is no error.
// One that cannot be revoked here does not stop the others, and is named in the error.
func (c *Client) RevokeFound(ctx context.Context, matches []token.Match, options RevokeOptions) error {
	var targets []*deletionTarget
	var revoked []*Inspection
	var problems []string
	failed := false
	for _, i := range c.Inspect(ctx, matches) {
		switch {
		case i.Err != nil:
			problems, failed = append(problems, i.Where()+i.Err.Error()), true
		case i.Token != nil:
			if i.Where() != "" {
				c.progressf("%sthe token of secret/%s in namespace %s", i.Where(), i.Token.Name, i.Token.Namespace)
			}
			targets, revoked = append(targets, newDeletionTarget(i.Token)), append(revoked, i)
		case i.Remedy != "":
			problems = append(problems, fmt.Sprintf("%scannot revoke this token: %s; %s", i.Where(), i.Reason, i.Remedy))
			// Scripts know exit code 3 for a legacy token that was cut short.
			failed = failed || i.Provenance == IssuedElsewhere || i.Provenance == DamagedCopy && i.Kind != token.LegacyToken
		case i.mayWork():
			problems = append(problems, fmt.Sprintf("%scannot tell that this token is dead: %s; use the --context of "+
				"the cluster that issued it, as a user who may get /openid/v1/jwks", i.Where(), i.Reason))
			failed = true
		default:
			c.progressf("%snothing to revoke on %s: %s", i.Where(), c.serverName(), i.Reason)
			if revoked = append(revoked, i); i.Kind == token.LegacyToken && i.Provenance == IssuedHere {
				leftovers, err := c.findLeftovers(ctx, i.Namespace, func(t *deletionTarget) bool { return t.Name == i.BoundTo.Name })
				if ignoreForbidden(err) != nil {
					return err
				}
				targets = append(targets, leftovers...)
			}
		}
	}

	// Warned of now, so that they are not lost if the rest fails.
	if len(matches) > 1 {
		for _, problem := range problems {
			c.warnf("%s", problem)
		}
		if len(problems) > 0 {
			problems = []string{fmt.Sprintf("%d of the %d tokens found could not be revoked", len(problems), len(matches))}
		}
	}
	switch err := c.revokeTargets(ctx, targets, options, revoked...); {
	case err != nil || len(problems) == 0:
		return err
	case failed || len(targets) > 0:
		return errors.New(problems[0])
	default:
		return refusef("%s", problems[0])
	}
}
