tandem_library(formats SPEED hot PUBLIC tandem_json)
