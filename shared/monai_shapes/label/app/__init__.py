"""Our MONAI Label app. Only this folder imports monailabel, and nothing else imports this folder."""
