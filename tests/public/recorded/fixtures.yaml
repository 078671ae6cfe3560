cluster: {scope: function}
control_plane: {scope: session}
control_plane_options: {scope: session}
explore: {scope: function}
sweep: {scope: function}
