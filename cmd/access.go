package cmd

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node"
)

const accessCategory = "Access"

// The variables that stand in for a client's flags.
const (
	apiVariable       = "WEIR_API"
	tokenFileVariable = "WEIR_API_TOKEN_FILE"
	caVariable        = "WEIR_API_CA"
)

func accessFlags() []cli.Flag {
	text := func(name, usage, byDefault string) cli.Flag {
		return &cli.StringFlag{Name: name, Category: accessCategory, Usage: usage, DefaultText: byDefault}
	}
	return []cli.Flag{
		text("api-token-file", "answer only clients that have the token in `FILE`, as any --api but loopback must", "$"+client.TokenVariable+", or none"),
		text("api-cert", "serve the API over TLS, with the PEM certificates in `FILE`", "none"),
		text("api-key", "the `FILE` with the certificate's private key", "none"),
		text("secrets", "the `DIR` from which table options may read ${file:PATH}", "none"),
		text("encryption-key-file", "encrypt a new data folder, or open an encrypted one, with the key in `FILE`", "none"),
		// A node tells its local workers of its --config and --join-file.
		&cli.StringSliceFlag{Name: "hide", Hidden: true, KeepSpace: true},
	}
}

func chosenAccess(c *cli.Context) node.Access {
	return node.Access{
		APITokenFile: c.String("api-token-file"), APIToken: os.Getenv(client.TokenVariable),
		APICert: c.String("api-cert"), APIKey: c.String("api-key"),
		Secrets: c.String("secrets"), EncryptionKeyFile: c.String("encryption-key-file"),
		Hidden: append(c.StringSlice("hide"), c.String(configFlagName), c.String("join-file")),
	}
}

func credentialFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "api-token-file", Usage: "the `FILE` with the node's API token", DefaultText: "the token in $" + client.TokenVariable, EnvVars: []string{tokenFileVariable}},
		&cli.StringFlag{Name: "api-ca", Usage: "with https://, trust the PEM certificates in `FILE`", DefaultText: "the system's", EnvVars: []string{caVariable}},
	}
}

func chosenCredentials(c *cli.Context) client.Credentials {
	return client.Credentials{Token: os.Getenv(client.TokenVariable), TokenFile: c.String("api-token-file"), CAFile: c.String("api-ca")}
}
