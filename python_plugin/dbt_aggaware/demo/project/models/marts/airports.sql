select faa as code, name, tzone as time_zone
from {{ source('nycflights13', 'airports') }}
